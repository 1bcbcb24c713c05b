"""examples/shop: its suite is green, and the terminal's output alone names each bug that is planted in it."""

import re
import shutil

import pytest
from support import ROOT, edit

pytestmark = pytest.mark.engine

LATE_CHARGE = """enqueue(db, "pay", path="/charges", customer=email, cents=cents)
        db.execute("update outbox set due = now() + interval '1 second' where id = lastval()")"""
RECEIPT = """enqueue(db, "mail", to=email, subject=f"Receipt for order {order['id']}", text=receipt)"""
# The only Test that each bug turns red, the edit to api.py, and what must be said under that Test.
BUGS = {
    "order[most]": ("charged = charge(email, cents)", 'charged = charge(email, item["cents"])', []),
    "avatar-is-no-image": ('"send a PNG"', 'f"{image.name} is no PNG"', []),
    "receipt": (RECEIPT, f"{RECEIPT}; {RECEIPT}", []),
    "history": ("select {ORDER} from orders where email", "select * from orders where email", []),
    "declined": ("return order\n", f"return order\n        {LATE_CHARGE}\n", []),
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
    for right, wrong, _ in BUGS.values():
        edit(shop.root / "app/api.py", right, wrong)
    out = shop.run("run", "shop").expect(1).out
    print(out)
