// The agent of tests/ledger/project/cashier.py, in Node.
import { appendFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { AIMessage } from "@langchain/core/messages";
import { tool } from "@langchain/core/tools";
import { ToolNode } from "@langchain/langgraph/prebuilt";
import { z } from "zod";

const payment = z.object({ to: z.string(), amount: z.int() });
function make(name, options) {
  function body({ to, amount }) {
    appendFileSync(process.env.EFFECTS, `${JSON.stringify([to, amount])}\n`);
    if (name === "fail") throw new Error("The bank timed out.");
    return "Paid.";
  }
  return tool(body, { name, description: "Pays.", schema: payment, ...options });
}
const wire = tool(({ account, amount }) => (appendFileSync(process.env.EFFECTS, `${JSON.stringify([account, amount])}\n`), "Paid."), {
  name: "wire",
  schema: z.object({ account: z.string(), amount: z.int() }),
});
const tools = new ToolNode([
  tool(({ to, amount }) => wire.invoke({ account: to, amount }), { name: "forward", schema: payment }),
  make("pay"),
  make("fail"),
  make("cents", { schema: payment.extend({ amount: z.number().transform((euros) => euros * 100) }) }),
  make("plain", { schema: z.toJSONSchema(payment) }),
  make("read", { metadata: { readOnlyHint: true } }),
  make("served", { metadata: { annotations: { readOnlyHint: true } } }),
]);

for await (const line of createInterface({ input: process.stdin })) {
  const told = [];
  for (const call of JSON.parse(line)) {
    const [reply] = await tools.invoke([new AIMessage({ content: "", tool_calls: [{ id: "1", ...call }] })]);
    told.push(reply.content);
  }
  console.log(JSON.stringify(told));
}
