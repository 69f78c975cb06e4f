// An agent of the OpenAI Agents SDK, in a sandbox of its E2B provider, with a scripted model.
// Argument: the node_modules folder.
import { createRequire } from "node:module";

const require = createRequire(`${process.argv[2]}/`);
const { Runner, Usage } = require("@openai/agents");
const { SandboxAgent, shell } = require("@openai/agents/sandbox");
const { E2BSandboxClient } = require("@openai/agents-extensions/sandbox/e2b");

const test = "sh test.sh && echo passes || echo fails";
const steps = [test, "sed -i s/-/+/ add.sh", test];
const model = {
  async getResponse({ input }) {
    const results = Array.isArray(input)
      ? input.filter((item) => item.type === "function_call_result") : [];
    const text = results.map((item) => JSON.stringify(item.output).match(/passes|fails/)).join(" ");
    return { usage: new Usage(), output: [results.length < steps.length
      ? { type: "function_call", name: "exec_command", callId: `call${results.length}`,
        arguments: JSON.stringify({ cmd: steps[results.length] }) }
      : { type: "message", role: "assistant", status: "completed",
        content: [{ type: "output_text", text }] }] };
  },
};
const agent = new SandboxAgent({ name: "fixer", model, capabilities: [shell()] });
const client = new E2BSandboxClient({ requestTimeoutMs: 900000 });
const result = await new Runner({ tracingDisabled: true })
  .run(agent, "Fix the failing test.", { sandbox: { client } });
console.log(result.finalOutput);
