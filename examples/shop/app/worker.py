"""Carries out the jobs in the outbox. One that fails is tried again a second later."""

import logging
import signal
import smtplib
import sys
import time
from email.message import EmailMessage

from backends import connect, pay


def mail(to, subject, text):
    message = EmailMessage()
    message["From"], message["To"], message["Subject"] = "shop@shop.test", to, subject
    message.set_content(text)
    with smtplib.SMTP("mail", 1025, local_hostname="shop.test", timeout=5) as server:
        server.send_message(message)


JOBS = {"mail": mail, "pay": pay}


def work(db):
    job = db.execute("select * from outbox where due <= now() order by id limit 1 for update skip locked").fetchone()
    if not job:
        time.sleep(0.05)
        return
    try:
        JOBS[job["kind"]](**job["payload"])
    except OSError as error:
        logging.warning("job %s failed: %s", job["id"], error)
        db.execute("update outbox set due = now() + interval '1 second' where id = %s", [job["id"]])
    else:
        db.execute("delete from outbox where id = %s", [job["id"]])


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with connect() as db:
        while True:
            with db.transaction():
                work(db)
