"""The Tests `sign-up`, `order` and `declined` again, in pytest with httpx."""

import re
from uuid import uuid4

import pytest


@pytest.fixture
def shop(shared_scenario):
    return shared_scenario("shop")


@pytest.fixture
def api(shop):
    return shop.client("api", 8000)


@pytest.fixture
def email():
    return f"{uuid4().hex}@shop.test"


def mails(shop, email):
    return [call.request for call in shop.calls("mail", at_least=1) if email in call.request["to"]]


def charges(shop):
    return [call.request["body"] for call in shop.calls("pay", at_least=1) if call.summary == "POST /charges"]


@pytest.fixture
def link(shop, api, email):
    assert api.post("/users", json={"email": email, "password": "open sesame"}).status_code == 201
    (mail,) = mails(shop, email)
    assert mail["subject"] == "Confirm your address"
    return re.search(r"http://api:8000(\S+)", mail["text"])[1]


@pytest.fixture
def customer(api, email, link):
    assert api.get(link).status_code == 200
    me = api.post("/login", data={"email": email, "password": "open sesame"}, follow_redirects=True)
    assert (me.status_code, me.url.path, me.json()) == (200, "/me", {"email": email})
    return api


def test_sign_up(shop, customer, email, link):
    assert customer.get(link).status_code == 404
    assert len(mails(shop, email)) == 1


@pytest.mark.parametrize(("quantity", "cents"), [(1, 450), (10, 4500)], ids=["one", "most"])
def test_order(shop, customer, email, quantity, cents):
    response = customer.post("/orders", json={"sku": "tea", "quantity": quantity})
    assert response.status_code == 201
    assert response.json().items() >= {"state": "paid", "cents": cents}.items()
    assert charges(shop) == [{"customer": email, "cents": cents}]


def test_declined(shop, customer, email):
    shop.mock("pay", when={"http": {"method": "POST", "path": "/charges"}}, then={"http": {"status": 402}}, times=1)
    assert customer.post("/orders", json={"sku": "mug"}).status_code == 402
    assert [charge["customer"] for charge in charges(shop)] == [email]
    assert not [mail for mail in mails(shop, email) if "Receipt" in mail["subject"]]
