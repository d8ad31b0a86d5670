// As users.py.
import { tool } from "@langchain/core/tools";
import { z } from "zod";

const pay = tool(() => "Paid.", { name: "pay", description: "Pays.", schema: z.object({ to: z.string() }) });
for (const [thread_id, content] of process.argv.slice(2).map((turn) => turn.split(":"))) {
  const config = { configurable: { thread_id }, state: { messages: [{ role: "user", content }] } };
  const told = await pay.invoke({ type: "tool_call", id: "c", name: "pay", args: { to: "bob" } }, config);
  console.log(told.content.split(":")[0]);
}
