"""POST /pay checks for fraud, debits the account, and then notifies its owner. It knows nothing of the harness."""

import json
import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import Request, urlopen

import bank_pb2
import bank_pb2_grpc
import grpc

accounts = bank_pb2_grpc.AccountsStub(grpc.insecure_channel(os.environ["ACCOUNTS"]))
notifier = bank_pb2_grpc.NotifierStub(grpc.insecure_channel(os.environ["NOTIFIER"]))


def is_fraud(payment):
    request = Request(os.environ["FRAUD_URL"] + "/check", json.dumps(payment).encode())
    with urlopen(request, timeout=5) as response:
        return json.load(response)["fraud"]


def pay(payment):
    account, cents = payment["account"], payment["cents"]
    try:
        if is_fraud(payment):
            return 402, {"state": "rejected"}
        debit = accounts.Debit(bank_pb2.DebitRequest(account=account, cents=cents))
    except (OSError, grpc.RpcError) as error:
        print("cannot pay:", error)
        return 503, {"state": "unavailable"}
    notifier.Send(bank_pb2.Notice(account=account, text=f"paid {cents}"))
    return 201, {"state": "approved", "balance_cents": debit.balance_cents}


class Api(BaseHTTPRequestHandler):
    def do_POST(self):
        status, answer = pay(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())


ThreadingHTTPServer(("", 8080), Api).serve_forever()
