"""Reads `zz run`'s stream-json on stdin with a vendor's own SDK, and prints the calls, the text and the ending."""

import json
import sys
from typing import Any

import claude_agent_sdk as claude
from claude_agent_sdk._internal.message_parser import parse_message
from openai import omit
from openai.lib.streaming.responses import ResponseStreamState
from openai.types.responses import ResponseStreamEvent
from pydantic import TypeAdapter

Reading = tuple[list[str], str, bool]


def anthropic(lines: list[Any]) -> Reading:
    messages = [parse_message(line) for line in lines]
    first, last = messages[0], messages[-1]
    assert None not in messages
    assert isinstance(first, claude.SystemMessage) and first.subtype == "init"
    assert isinstance(last, claude.ResultMessage)
    said = [block for message in messages if isinstance(message, claude.AssistantMessage) for block in message.content]
    told = [block for message in messages if isinstance(message, claude.UserMessage) for block in message.content]
    calls = [block for block in said if isinstance(block, claude.ToolUseBlock)]
    results = [block for block in told if isinstance(block, claude.ToolResultBlock)]
    assert [call.id for call in calls] == [result.tool_use_id for result in results]
    text = "".join(block.text for block in said if isinstance(block, claude.TextBlock))
    return [call.name for call in calls], text, not last.is_error


def openai(lines: list[Any]) -> Reading:
    adapter: TypeAdapter[ResponseStreamEvent] = TypeAdapter(ResponseStreamEvent)
    events = [adapter.validate_python(line) for line in lines]
    state: ResponseStreamState[None] = ResponseStreamState(input_tools=omit, text_format=omit)
    for event in events:
        state.handle_event(event)
    last = events[-1]
    assert last.type == "response.completed" or last.type == "response.failed"
    calls = [item.name for item in last.response.output if item.type == "function_call"]
    return calls, last.response.output_text, last.response.error is None


if __name__ == "__main__":
    read = {"anthropic": anthropic, "openai": openai}[sys.argv[1]]
    names, words, succeeded = read([json.loads(line) for line in sys.stdin])
    print(" ".join(names), words, "ok" if succeeded else "failed", sep=" | ")
