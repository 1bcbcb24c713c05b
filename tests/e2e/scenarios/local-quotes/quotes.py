"""GET /quote/CURRENCY/AMOUNT converts an amount, at the rate that another service gives."""

import json
import os
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.request import urlopen


class Quotes(BaseHTTPRequestHandler):
    def do_GET(self):
        answer = {}
        if self.path.startswith("/quote/"):
            path, _, query = self.path.partition("?")
            currency, amount = path.split("/")[2:]
            with urlopen(f"{os.environ['RATES']}/rates/{currency}?{query}") as response:
                answer = {"usd": int(amount) * json.load(response)["rate"]}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())


HTTPServer(("127.0.0.1", int(sys.argv[1])), Quotes).serve_forever()
