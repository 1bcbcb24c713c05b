"""What the API and the worker both talk to."""

import json
import os
import ssl
from urllib.request import Request, urlopen

import psycopg
from psycopg.rows import dict_row
from psycopg.types.json import Jsonb

TLS = ssl.create_default_context()


def connect():
    return psycopg.connect(os.environ["DATABASE_URL"], autocommit=True, row_factory=dict_row)


def enqueue(db, kind, **payload):
    """Leaves a job for the worker. Call it in the transaction of the change that the job belongs to."""
    db.execute("insert into outbox (kind, payload) values (%s, %s)", [kind, Jsonb(payload)])


def pay(path, **body):
    request = Request(
        os.environ["PAYMENTS_URL"] + path, json.dumps(body).encode(), {"Content-Type": "application/json"}
    )
    with urlopen(request, timeout=5, context=TLS) as response:
        return json.load(response)
