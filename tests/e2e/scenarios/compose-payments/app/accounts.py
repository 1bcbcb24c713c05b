"""Every account opens with 10,000 cents."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import bank_pb2
import bank_pb2_grpc
import grpc

balances = defaultdict(lambda: 10_000)


class Accounts(bank_pb2_grpc.AccountsServicer):
    def Debit(self, request, context):
        if request.cents > balances[request.account]:
            context.abort(grpc.StatusCode.FAILED_PRECONDITION, "insufficient funds")
        balances[request.account] -= request.cents
        return bank_pb2.DebitResponse(balance_cents=balances[request.account])


server = grpc.server(ThreadPoolExecutor(1))
bank_pb2_grpc.add_AccountsServicer_to_server(Accounts(), server)
server.add_insecure_port("0.0.0.0:9090")
server.start()
server.wait_for_termination()
