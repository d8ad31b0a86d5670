// Calls a tool of each kind directly, and prints what each gave or why it was denied.
import { RunnableLambda } from "@langchain/core/runnables";
import { StructuredTool, tool } from "@langchain/core/tools";
import { z } from "zod";
import { z as z3 } from "zod/v3";

class Own extends StructuredTool {
  #word = "private";
  name = "own";
  description = "A subclass, with a Zod 3 schema.";
  schema = z3.object({ n: z3.number() });
  async _call({ n }) {
    return `${this.#word} ${n}`;
  }
}
const cents = z.object({ amount: z.number().transform((euros) => euros * 100) });
const chain = RunnableLambda.from(({ n }) => n).asTool({ name: "chain", schema: z.object({ n: z.number() }) });
const calls = [
  tool((text) => text, { name: "text" }).invoke("a"),
  tool(({ amount }) => amount, { name: "cents", schema: cents }).invoke({ amount: 5 }),
  new Own().invoke({ n: 1 }),
  chain.invoke({ n: 1 }),
];
console.log(JSON.stringify(await Promise.all(calls.map((call) => call.catch((error) => error.code ?? error.stack)))));
