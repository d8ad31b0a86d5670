// Programs whose calls are easy to miss or to repeat. It prints what its tools really got.
import { existsSync, writeFileSync } from "node:fs";
import { RunnableLambda } from "@langchain/core/runnables";
import { StructuredTool, tool } from "@langchain/core/tools";
import { Command, interrupt, MemorySaver, MessagesAnnotation, StateGraph } from "@langchain/langgraph";
import { todoListMiddleware, tool as anyTool } from "langchain";
import { z } from "zod";

const got = [];
const schema = z.object({ to: z.string(), more: z.any().optional() });
const pay = tool((args) => (got.push(args), "Paid."), { name: "pay", schema });
const denied = (error) => got.push(error.code ?? error.constructor.name);

class Own extends StructuredTool {
  name = "pay";
  description = "Pays.";
  schema = schema;
  async _call(args) {
    got.push(args);
  }
}
class Bypasses extends Own {
  async invoke(args) {
    got.push(args);
  }
}
class Field extends Own {
  invoke = async (args) => got.push(args);
}
class PassesOn extends Own {
  #entered = 0;
  async invoke(args, config) {
    this.#entered++;
    return super.invoke(args, config);
  }
  async call(...args) {
    return super.call(...args);
  }
}

let tries = 0;
const failOnce = () => {
  if (!tries++) throw new Error("The model is down.");
  return {};
};
const graphOf = (node, options) =>
  new StateGraph(MessagesAnnotation).addNode("node", node, options).addEdge("__start__", "node");
const payAnd = (then) => async () => ((await pay.invoke({ to: "allowed" })) === "Paid." || got.push("?"), then());
const RETRY = { retryPolicy: { initialInterval: 1, jitter: false, logWarning: false, maxAttempts: 2 } };

async function changedWhileHeld(more) {
  const call = pay.invoke({ to: "Ann", more });
  while (!existsSync("held")) await new Promise((wake) => setTimeout(wake, 20));
  more.account = "B";
  writeFileSync("changed", "");
  await call;
}

const ways = {
  object: () => changedWhileHeld({ account: "A" }),
  instance: () => changedWhileHeld(Object.assign(new (class {})(), { account: "A" })),
  async own() {
    const assigned = Object.assign(new Own(), { invoke: async (args) => got.push(args) });
    for (const each of [new Bypasses(), new Field(), assigned, new PassesOn()]) {
      await each.invoke({ to: "blocked" }).catch(denied);
      await each.invoke({ to: "allowed" });
    }
    await new PassesOn().invoke({ to: "Ann" });
  },
  retryPolicy: () => graphOf(payAnd(failOnce), RETRY).compile().invoke({ messages: [] }),
  freshValue: () =>
    graphOf(async () => (await pay.invoke({ to: "allowed", ...(tries && { more: 1 }) }), failOnce()), RETRY)
      .compile()
      .invoke({ messages: [] }),
  async twice() {
    const graph = graphOf(async () => (await payAnd(String)(), payAnd(failOnce)()), RETRY).compile();
    await graph.invoke({ messages: [] });
    await graph.invoke({ messages: [] });
  },
  async kinds() {
    const [known] = todoListMiddleware().tools;
    const namesake = anyTool(() => "", { name: known.name, schema: known.schema });
    for (const each of [known, namesake]) await each.invoke({ todos: [] }).catch(denied);
  },
  withRetry: () =>
    graphOf(payAnd(() => ({})))
      .addNode("model", failOnce)
      .addEdge("node", "model")
      .compile()
      .withRetry({ stopAfterAttempt: 2 })
      .invoke({ messages: [] }),
  async interrupt() {
    const graph = graphOf(payAnd(() => (interrupt("Sure?"), {}))).compile({ checkpointer: new MemorySaver() });
    const config = { configurable: { thread_id: "1" } };
    await graph.invoke({ messages: [] }, config);
    await graph.invoke(new Command({ resume: "yes" }), config);
  },
  async invalid() {
    const chain = RunnableLambda.from((args) => got.push(args)).asTool({ name: "pay", schema });
    for (const each of [pay, chain]) {
      await each.invoke({ type: "tool_call", id: "1", name: "pay", args: { to: 5 } }).catch(denied);
    }
  },
};
await ways[process.argv[2]]().catch(denied);
console.log(JSON.stringify(got));
