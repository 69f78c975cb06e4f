"""Mocks of three model APIs. Each streams a few words and one shell call, and then an end."""
import json

from door_support import Handler

# Edits a file, and shows the mock all the variables that the agent has.
SCRIPT = "echo mended >notes.txt; cat /proc/$PPID/environ /proc/self/environ | tr '\\0' '\\n'"
OPENING, CLOSING = ("I will ", "mend it."), ("The notes ", "are mended.")


class Mock(Handler):
    script = SCRIPT

    def take(self):
        body = json.loads(self.read_body())
        self.server.seen[-1]["body"] = body
        return body

    def stream(self, events):
        self.start_stream()
        for event in events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.chunk(f"{name}data: {json.dumps(event)}\n\n".encode())
        self.chunk(b"")


class Anthropic(Mock):
    call = None  # a tool's name and its input, in place of the script

    def serve_messages(self):
        body = self.take()
        name, given = self.call or ("Bash", {"command": self.script})
        calls = ("Bash" in [tool["name"] for tool in body.get("tools", [])]
                 and '"tool_result"' not in json.dumps(body["messages"]))
        blocks = [({"type": "text", "text": ""}, [{"type": "text_delta", "text": words}
                                                  for words in (OPENING if calls else CLOSING)])]
        if calls:
            blocks.append(({"type": "tool_use", "id": "toolu_1", "name": name, "input": {}},
                           [{"type": "input_json_delta",
                             "partial_json": json.dumps(given)}]))
        usage = {"input_tokens": 1, "output_tokens": 1}
        events = [{"type": "message_start", "message": {
            "id": f"msg_{len(self.server.seen)}", "type": "message", "role": "assistant",
            "model": body["model"], "content": [], "stop_reason": None, "usage": usage}}]
        for index, (block, deltas) in enumerate(blocks):
            events += [{"type": "content_block_start", "index": index, "content_block": block},
                       *({"type": "content_block_delta", "index": index, "delta": delta}
                         for delta in deltas),
                       {"type": "content_block_stop", "index": index}]
        self.stream([*events, {"type": "message_delta", "usage": usage,
                               "delta": {"stop_reason": "tool_use" if calls else "end_turn"}},
                     {"type": "message_stop"}])


class OpenAI(Mock):
    def serve_responses(self):
        calls = '"function_call_output"' not in json.dumps(self.take()["input"])
        parts = OPENING if calls else CLOSING
        response = {"id": f"resp_{len(self.server.seen)}"}
        message = {"type": "message", "id": f"msg_{len(self.server.seen)}", "role": "assistant"}
        events = [{"type": "response.created", "response": response},
                  {"type": "response.output_item.added", "item": {**message, "content": []}},
                  *({"type": "response.output_text.delta", "delta": words} for words in parts),
                  {"type": "response.output_item.done", "item": {
                      **message, "content": [{"type": "output_text", "text": "".join(parts)}]}}]
        if calls:
            events.append({"type": "response.output_item.done", "item": {
                "type": "function_call", "call_id": "call_1", "name": "exec_command",
                "arguments": json.dumps({"cmd": self.script, "yield_time_ms": 30000})}})
        self.stream([*events, {"type": "response.completed", "response": response}])


class Gemini(Mock):
    def serve_ok(self):
        calls = '"functionResponse"' not in json.dumps(self.take()["contents"])
        parts = [{"text": words} for words in (OPENING if calls else CLOSING)]
        if calls:
            parts.append({"functionCall": {"name": "run_shell_command",
                                           "args": {"command": "sh task.sh"}}})
        self.stream({"candidates": [{"content": {"role": "model", "parts": [part]},
                                     **({"finishReason": "STOP"} if part is parts[-1] else {})}]}
                    for part in parts)
