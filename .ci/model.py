"""A model on loopback that calls count_word, and then answers with its result. Prints its URL."""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        last = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"][-1]
        function = {"name": "count_word", "arguments": '{"filepath": "moby.txt", "word": "whale"}'}
        call = {"tool_calls": [{"id": "call", "function": function}]}
        message = {"content": last["content"]} if last["role"] == "tool" else call
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": message}]}).encode())


server = HTTPServer(("127.0.0.1", 0), Model)
print(f"http://127.0.0.1:{server.server_port}/v1", flush=True)
server.serve_forever()
