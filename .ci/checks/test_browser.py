"""Buyers and the owner, in headless Chromium."""

import pytest
import requests
from playwright.sync_api import expect
from shop import TOKEN, checkout, free_port, is_listening, until

MARKUP = '<img src=x onerror="document.title=1"><b id="injected">'
GUIDE = """
    [products.guide]
    name = "Field guide"
    price = "25.00 USD"
    stripe_link = "plink_guide"
    file = "guide.pdf"
    keys = "generate"
"""


def test_a_buyer_goes_from_the_return_link_to_the_download_and_gets_a_real_email(shop, spawn, page):
    smtp, web = free_port(), free_port()
    offline = ["--disable-version-check", "--smtp-disable-rdns"]
    spawn("mailpit", "--smtp", f"127.0.0.1:{smtp}", "--listen", f"127.0.0.1:{web}", "--quiet", *offline)
    until(lambda: is_listening(smtp) and is_listening(web))
    (shop.folder / "guide.pdf").write_text("the book")
    mail = f"""
        [smtp]
        url = "smtp://127.0.0.1:{smtp}"
        from = "Shop <shop@example.com>"
        [effects.receipt]
        on = "order.paid"
        type = "email"
    """
    shop.start(tables=GUIDE + mail)

    page.goto(f"{shop.public}/return/cards/cs_1")
    expect(page.get_by_role("heading")).to_have_text("Waiting for your payment")
    shop.send(checkout("1", payment_link="plink_guide", customer_details={"email": "zoe@example.com", "name": "Zoë"}))
    expect(page.get_by_role("heading", level=1)).to_contain_text("Your order is paid", timeout=30_000)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download guide.pdf").click()
    assert download.value.path().read_text() == "the book"

    shop.settle()
    [listed] = requests.get(f"http://127.0.0.1:{web}/api/v1/messages").json()["messages"]
    message = requests.get(f"http://127.0.0.1:{web}/api/v1/message/{listed['ID']}").json()
    assert message["To"][0]["Address"] == "zoe@example.com"
    for part in ["Zoë", "Field guide", page.locator(".copy").inner_text(), page.url]:
        assert part in message["Text"] and part in message["HTML"].replace("&#x2f;", "/")


def test_the_owner_settles_what_needs_attention(demo, page):
    page.goto(demo["Dashboard"])
    assert requests.get(demo["Dashboard"]).status_code == 401, "the link works once"
    expect(page.locator("[data-review], [data-intent]")).to_have_count(5)
    expect(page.get_by_role("button", name="Noted")).to_have_count(0)
    late = page.locator("[data-review=paid_late]")
    email = late.inner_text().split("from ")[1].split()[0].rstrip(".")

    page.get_by_label("Search").fill(email.upper())
    page.keyboard.press("Enter")
    page.get_by_role("row").filter(has_text=email).get_by_role("link").last.click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("held")
    late.get_by_role("button", name="Accept and deliver").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("paid")
    expect(page.locator(".timeline")).to_contain_text("you accepted it")

    page.get_by_role("link", name="Home").click()
    page.locator("[data-intent=failed]").get_by_role("button", name="Retry now").click()
    page.locator("[data-intent=unknown]").get_by_role("button", name="It happened").click()
    expect(page.get_by_role("status")).to_contain_text("done")
    expect(page.locator("[data-intent], [data-review=paid_late]")).to_have_count(0)
    stats = page.url + "api/stats"
    headers = {"authorization": f"Bearer {demo['Admin token']}"}
    until(
        lambda: {state for state, n in requests.get(stats, headers=headers).json()["intents"].items() if n} == {"done"}
    )


def test_markup_in_every_buyer_supplied_field_shows_as_text(shop, page):
    (shop.folder / "guide.pdf").write_text("the book")
    shop.start(tables=GUIDE)
    address = dict.fromkeys(["line1", "line2", "city", "state", "postal_code", "country"], MARKUP)
    buyer = {
        "client_reference_id": MARKUP,
        "customer_details": {"email": MARKUP, "name": MARKUP, "phone": MARKUP, "address": address},
        "custom_fields": [{"key": MARKUP, "type": "text", "text": {"value": MARKUP}}],
    }
    shop.send(checkout("sold", payment_link="plink_guide", **buyer))
    shop.send(checkout("stray", **buyer))
    sign_in(shop, page)

    times_shown = {"": 2, "orders": 1, "orders/pi_sold": 11, "payments/pi_stray": 14, f"search?q={MARKUP}": 4}
    for path, times in times_shown.items():
        page.goto(f"{shop.admin}/{path}")
        assert (page.locator("main").inner_text().count(MARKUP), page.locator("img, #injected").count()) == (times, 0)


def sign_in(shop, page):
    page.goto(shop.admin)
    page.get_by_label("Admin token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("What needs attention")


@pytest.mark.parametrize("milliseconds", [0, 80, 160, 250])
def test_a_double_click_settles_one_record_although_the_next_row_slides_under_it(shop, page, milliseconds):
    (shop.folder / "guide.pdf").write_text("the book")
    shop.start(tables=GUIDE)
    for number in "1234":
        shop.send(checkout(number, payment_link="plink_guide", amount_total=100, amount_subtotal=100))
    sign_in(shop, page)
    page.get_by_role("button", name="Accept and deliver").first.click()
    expect(page.get_by_role("status")).to_be_visible()

    button = page.get_by_role("button", name="Accept and deliver").first
    button.click(trial=True)
    box = button.bounding_box()
    page.mouse.click(box["x"] + 9, box["y"] + 9)
    page.wait_for_timeout(milliseconds)
    page.mouse.click(box["x"] + 9, box["y"] + 9)
    expect(page.locator("[data-review]")).to_have_count(2)
    page.reload()
    expect(page.locator("[data-review]")).to_have_count(2)


def test_the_sign_in_link_works_when_it_is_clicked_on_another_site(demo, page):
    page.goto(f'data:text/html,<a href="{demo["Dashboard"]}">open</a>')
    page.get_by_role("link").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("What needs attention")


def test_enter_in_the_order_field_shows_the_order_before_anything_is_delivered(shop, page):
    shop.start()
    headers = {"authorization": f"Bearer {TOKEN}"}
    requests.put(f"{shop.admin}/api/orders/big", headers=headers, json={"amount": "500", "currency": "USD"})
    shop.send(checkout("stray"))
    sign_in(shop, page)
    page.get_by_label("The order it pays").fill("big")
    page.keyboard.press("Enter")
    expect(page.locator("main")).to_contain_text("the order costs 500.00 USD")
    assert requests.get(f"{shop.admin}/api/orders/big", headers=headers).json()["state"] == "open"

    page.get_by_role("button", name="Deliver this order anyway").click()
    expect(page.get_by_role("status")).to_contain_text("big")
    assert requests.get(f"{shop.admin}/api/orders/big", headers=headers).json()["state"] == "paid"
