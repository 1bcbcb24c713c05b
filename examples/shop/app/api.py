"""The shop's API. openapi.yaml is its contract."""

import hashlib
import hmac
import os
from urllib.error import HTTPError
from uuid import UUID

from backends import connect, enqueue, pay
from fastapi import Cookie, Depends, FastAPI, Form, HTTPException, Response, UploadFile
from fastapi.responses import RedirectResponse
from pydantic import BaseModel, Field

app = FastAPI(openapi_url=None)
ORDER = "id, sku, quantity, cents, state"


class Account(BaseModel):
    email: str = Field(regex=r"^[\w.+-]+@[\w.-]+\Z")
    password: str = Field(min_length=8)


class Purchase(BaseModel):
    sku: str
    quantity: int = Field(1, ge=1, le=10)


def database():
    with connect() as db:
        yield db


DB = Depends(database)


def one(cursor, status, otherwise):
    if row := cursor.fetchone():
        return row
    raise HTTPException(status, otherwise)


def customer(login: str = Cookie(""), db=DB):
    return one(db.execute("select email from logins where token = %s", [login]), 401, "log in first")["email"]


CUSTOMER = Depends(customer)


def digest(password, salt):
    return hashlib.scrypt(password.encode(), salt=salt, n=2**12, r=8, p=1)


@app.post("/users", status_code=201)
def sign_up(account: Account, db=DB):
    salt = os.urandom(16)
    with db.transaction():
        added = db.execute(
            "insert into users values (%s, %s, %s) on conflict do nothing returning confirmation",
            [account.email, salt, digest(account.password, salt)],
        )
        link = f"{os.environ['PUBLIC_URL']}/confirm/{one(added, 409, 'that address is taken')['confirmation']}"
        enqueue(db, "mail", to=account.email, subject="Confirm your address", text=f"Welcome! Please open\n{link}")
    return {"email": account.email}


@app.get("/confirm/{token}")
def confirm(token: UUID, db=DB):
    confirmed = db.execute("update users set confirmation = null where confirmation = %s returning email", [token])
    return one(confirmed, 404, "no such link")


@app.post("/login")
def log_in(email: str = Form(), password: str = Form(), db=DB):
    user = db.execute("select * from users where email = %s", [email]).fetchone()
    if not user or not hmac.compare_digest(user["password"], digest(password, user["salt"])):
        raise HTTPException(401, "wrong address or password")
    if user["confirmation"]:
        raise HTTPException(403, "confirm your address first")
    login = db.execute("insert into logins (email) values (%s) returning token", [email]).fetchone()
    response = RedirectResponse("/me", 303)
    response.set_cookie("login", login["token"], httponly=True)
    return response


@app.post("/logout", status_code=204)
def log_out(email=CUSTOMER, db=DB):
    db.execute("delete from logins where email = %s", [email])


@app.get("/me")
def me(email=CUSTOMER):
    return {"email": email}


@app.put("/me/avatar")
def set_avatar(image: UploadFile, email=CUSTOMER, db=DB):
    content = image.file.read()
    if not content.startswith(b"\x89PNG"):
        raise HTTPException(415, "send a PNG")
    db.execute("update users set avatar = %s where email = %s", [content, email])
    return {"bytes": len(content)}


@app.get("/me/avatar")
def avatar(email=CUSTOMER, db=DB):
    found = db.execute("select avatar from users where email = %s and avatar is not null", [email])
    return Response(one(found, 404, "no avatar")["avatar"], media_type="image/png")


@app.get("/products")
def products(q: str = "", db=DB):
    return db.execute("select * from products where strpos(lower(name), lower(%s)) > 0 order by sku", [q]).fetchall()


@app.get("/products/{sku}")
def product(sku: str, db=DB):
    return one(db.execute("select * from products where sku = %s", [sku]), 404, "no such product")


def charge(email, cents):
    """The charge's id, or None if the card was declined."""
    try:
        return pay("/charges", customer=email, cents=cents)["id"]
    except OSError as error:
        if isinstance(error, HTTPError) and error.code == 402:
            return None
        raise HTTPException(502, "the payment service is down") from error


@app.post("/orders", status_code=201)
def place_order(purchase: Purchase, email=CUSTOMER, db=DB):
    item = product(purchase.sku, db)
    if not item["in_stock"]:
        raise HTTPException(409, "sold out")
    cents = item["cents"] * purchase.quantity
    charged = charge(email, cents)
    with db.transaction():
        order = db.execute(
            f"insert into orders values (default, %s, %s, %s, %s, %s, %s) returning {ORDER}",
            [email, purchase.sku, purchase.quantity, cents, "paid" if charged else "declined", charged],
        ).fetchone()
        if charged:
            receipt = f"{purchase.quantity} x {item['name']}: EUR {cents / 100:.2f}"
            enqueue(db, "mail", to=email, subject=f"Receipt for order {order['id']}", text=receipt)
            return order
    raise HTTPException(402, "the card was declined")


@app.get("/orders")
def orders(email=CUSTOMER, db=DB):
    return db.execute(f"select {ORDER} from orders where email = %s order by id desc", [email]).fetchall()


@app.get("/orders/{number}")
def order(number: int, email=CUSTOMER, db=DB):
    found = db.execute(f"select {ORDER} from orders where id = %s and email = %s", [number, email])
    return one(found, 404, "no such order")


@app.delete("/orders/{number}")
def cancel(number: int, email=CUSTOMER, db=DB):
    found = order(number, email, db)
    with db.transaction():
        changed = db.execute(
            "update orders set state = 'cancelled' where id = %s and state = 'paid' returning charge", [number]
        )
        enqueue(db, "pay", path="/refunds", customer=email, **one(changed, 409, "only a paid order can be cancelled"))
    return found | {"state": "cancelled"}
