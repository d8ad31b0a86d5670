// An agent that knows nothing of the gate. It pays everyone named on its command line at once.
import { createRequire } from "node:module";

const [way, ...names] = process.argv.slice(2);
const load = way === "require" ? createRequire(import.meta.url) : (name) => import(name);
const { tool } = await load("@langchain/core/tools");
const { AIMessage } = await load("@langchain/core/messages");
const { z } = await load("zod");

const paid = [];
const schema = z.object({ to: z.string(), amount: z.coerce.number(), currency: z.string().default("EUR") });
const pay = tool(({ to, amount, currency }) => (paid.push([to, amount, currency]), `Paid ${to}.`), {
  name: "pay",
  description: "Send money.",
  schema,
});
const calls = names.map((to) => ({ id: to, name: "pay", args: { to, amount: "5" } }));

let agent;
if (way === "createAgent") {
  const { createAgent, FakeToolCallingModel } = await load("langchain");
  agent = createAgent({ model: new FakeToolCallingModel({ toolCalls: [calls, []] }), tools: [pay] });
} else {
  const { MessagesAnnotation, StateGraph } = await load("@langchain/langgraph");
  const { ToolNode } = await load("@langchain/langgraph/prebuilt");
  agent = new StateGraph(MessagesAnnotation)
    .addNode("model", () => ({ messages: [new AIMessage({ content: "", tool_calls: calls })] }))
    .addNode("tools", new ToolNode([pay]))
    .addEdge("__start__", "model")
    .addEdge("model", "tools")
    .compile();
}
const { messages } = await agent.invoke({ messages: [{ role: "user", content: "Pay them all." }] });
const told = Object.fromEntries(messages.filter((m) => m.type === "tool").map((m) => [m.tool_call_id, m.content]));
console.log(JSON.stringify({ paid: paid.sort(), told }));
