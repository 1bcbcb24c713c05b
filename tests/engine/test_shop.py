"""examples/shop: its suite is green, and the terminal's output alone names each bug that is planted in it."""

import re
import shutil

import pytest
from support import ROOT, edit

pytestmark = pytest.mark.engine

LATE_CHARGE = """enqueue(db, "pay", path="/charges", customer=email, cents=cents)
        db.execute("update outbox set due = now() + interval '1 second' where id = lastval()")"""
RECEIPT = """enqueue(db, "mail", to=email, subject=f"Receipt for order {order['id']}", text=receipt)"""
# The Test that each bug turns red, the edit to api.py, and what must be said under that Test.
BUGS = {
    "order[most]": (
        ("charged = charge(email, cents)", 'charged = charge(email, item["cents"])'),
        ["POST /charges", "body.cents: expected 4500, got 450"],
    ),
    "avatar-is-no-image": (
        ('"send a PNG"', 'f"{image.name} is no PNG"'),
        ["expected 415, got 500", r'File "/app/api.py", line \d+, in set_avatar', "AttributeError: .* 'name'"],
    ),
    "receipt": (
        (RECEIPT, f"{RECEIPT}; {RECEIPT}"),
        ["expected 1 call of mail .*, got 2", r'(?s)(mail "Receipt for order \d+").*\1'],
    ),
    "history": (
        ("select {ORDER} from orders where email", "select * from orders where email"),
        [r"GET /orders breaks openapi.yaml:\d+: body\[0\].charge"],
    ),
    "declined": (
        ("return order\n", f"return order\n        {LATE_CHARGE}\n"),
        ["expected 1 call of POST /charges, got 2", r"POST /charges .* 402\n.*POST /charges .* 201"],
    ),
}


@pytest.fixture
def shop(repo):
    ignored = shutil.ignore_patterns("data", "results", "__pycache__")
    shutil.copytree(ROOT / "examples/shop", repo.root, ignore=ignored, dirs_exist_ok=True)
    return repo


def test_the_suite_is_green(shop):
    ran = shop.run("run", "shop").expect(0, "PASSED shop: 30 tests passed")
    assert "timing alone" not in ran.said
    assert not (shop.root / "data").exists()


def test_five_planted_bugs_are_each_named(shop):
    for change, _ in BUGS.values():
        edit(shop.root / "app/api.py", *change)
    # The right charge never comes, and is waited for until the deadline.
    edit(shop.e2e / "scenarios/shop/scenario.yaml", "deadline: 10s", "deadline: 5s")
    ran = shop.run("run", "shop", *(f"--test={test}" for test in BUGS)).expect(1)
    red = dict(re.findall(r"(?m)^Test (\S+): failed.*\n((?:  .*\n)+)", ran.out))
    assert red.keys() == BUGS.keys(), ran.said
    for test, (_, patterns) in BUGS.items():
        for pattern in patterns:
            assert re.search(pattern, red[test]), red[test]
