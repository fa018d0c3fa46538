"""The API does what its OpenAPI document says."""

import subprocess

from shop import TOKEN, checkout


def test_schemathesis_finds_no_fault(shop):
    shop.start(tables="[products.app]\nname = 'App'\nprice = '25 USD'\nkeys = 'pool'\ntrack_stock = true")
    shop.api("orders/1", "PUT", amount="25.00", currency="USD", items=[{"product": "app"}])
    for name in "12":
        shop.send(checkout(name))
    run = ["schemathesis", "run", f"{shop.admin}/api/openapi.json", "-H", f"Authorization: Bearer {TOKEN}"]
    # A request can fit the schema and still name no real currency or product, which is rightly a 422.
    checks = ["--checks", "all", "--exclude-checks", "positive_data_acceptance"]
    subprocess.run([*run, *checks, "--seed", "1", "--max-examples", "30"], cwd=shop.folder, check=True)
    assert "every invariant holds" in shop.run("doctor")
