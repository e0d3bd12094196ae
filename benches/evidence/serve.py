"""Serves a Hugging Face chat model to Pi on loopback, with as much of the chat completions API as the benchmark needs.

    python3 benches/evidence/serve.py MODEL PORT

MODEL is a name on the hub, or a folder. Decoding is greedy.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

from transformers import AutoModelForCausalLM, AutoTokenizer

MAX_OUTPUT_TOKENS = 80

name, port = sys.argv[1], int(sys.argv[2])
tokenizer = AutoTokenizer.from_pretrained(name)
# The weights as published: in 8-bit arithmetic, a small model miscopies numbers.
model = AutoModelForCausalLM.from_pretrained(name, dtype="auto")


def as_text(message):
    content = message["content"]
    text = content if isinstance(content, str) else "".join(part["text"] for part in content)
    return {"role": message["role"], "content": text}


class Completions(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        messages = [as_text(message) for message in request["messages"]]
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=True, return_tensors="pt")
        prompt_tokens = prompt["input_ids"].shape[1]
        output = model.generate(**prompt, max_new_tokens=MAX_OUTPUT_TOKENS, do_sample=False)[0, prompt_tokens:]
        reason = "length" if len(output) >= MAX_OUTPUT_TOKENS else "stop"
        text = tokenizer.decode(output, skip_special_tokens=True)
        choice = {"index": 0, "delta": {"content": text}, "finish_reason": reason}
        usage = {"prompt_tokens": prompt_tokens, "completion_tokens": len(output)}
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {json.dumps({'choices': [choice], 'usage': usage})}\n\ndata: [DONE]\n\n".encode())


HTTPServer(("127.0.0.1", port), Completions).serve_forever()
