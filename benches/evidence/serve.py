"""Serves a SmolLM2 model to Pi on loopback, as much of the chat completions API as the benchmark needs.

    python3 benches/evidence/serve.py FOLDER PORT

FOLDER holds the model as CTranslate2 converted it, and its tokenizer.json. Decoding is greedy.
"""

import json
import os
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

import ctranslate2
import tokenizers

MAX_OUTPUT_TOKENS = 80

folder, port = sys.argv[1], int(sys.argv[2])
threads = len(os.sched_getaffinity(0))
model = ctranslate2.Generator(folder, compute_type="int8", intra_threads=threads)
tokenizer = tokenizers.Tokenizer.from_file(os.path.join(folder, "tokenizer.json"))


def turn(message):
    content = message["content"]
    text = content if isinstance(content, str) else "".join(part["text"] for part in content)
    return f"<|im_start|>{message['role']}\n{text}<|im_end|>\n"


class Completions(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        system, *rest = [tokenizer.encode(turn(message)).tokens for message in request["messages"]]
        prompt = sum(rest, []) + tokenizer.encode("<|im_start|>assistant\n").tokens
        [result] = model.generate_batch(
            [prompt], static_prompt=system, max_length=MAX_OUTPUT_TOKENS, include_prompt_in_result=False
        )
        [output] = result.sequences_ids
        reason = "length" if len(output) >= MAX_OUTPUT_TOKENS else "stop"
        choice = {"index": 0, "delta": {"content": tokenizer.decode(output)}, "finish_reason": reason}
        usage = {"prompt_tokens": len(system) + len(prompt), "completion_tokens": len(output)}
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {json.dumps({'choices': [choice], 'usage': usage})}\n\ndata: [DONE]\n\n".encode())


HTTPServer(("127.0.0.1", port), Completions).serve_forever()
