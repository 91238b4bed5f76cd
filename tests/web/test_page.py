"""The live page, in Chromium, against a real server."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.processes import eventually, program

expect.set_options(timeout=120_000)  # Only ends a test that hangs.

FLEET = [
    {"coin": "a-fair", "heads": 5000, "tails": 5000},
    {"coin": "lab-7", "heads": 7, "tails": 3},
    {"coin": "z-bent", "heads": 900, "tails": 100},
]
AWKWARD = [
    '<img src=x onerror="alert(1)">',
    "a\\b 'c' \"d\"",
    "two\nlines",
    '"} or vector(1) #',
    "..",
    "a+b&try=%41,/?#",
    "w" * 256,
]
TOKEN = "s3cret-é"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def errors():
    """The console's errors. A test that provokes some takes them out."""
    found = []
    yield found
    assert found == []


@pytest.fixture
def page(browser, processes, errors):
    with browser.new_context() as context:
        context.set_default_timeout(120_000)
        page = context.new_page()
        page.on("console", lambda said: said.type == "error" and errors.append(said.text))
        page.on("pageerror", lambda error: errors.append(error.stack))
        yield page


@pytest.fixture
def server(processes):
    server = processes.embedded()
    server.post(FLEET)
    return server


def listed(page):
    return page.locator("tbody a")


def figure(page, caption):
    """The first visible figure with this caption."""
    return page.locator(f"dt:text-is('{caption}') + dd:visible").first


def forgive(errors, cause):
    errors[:] = [error for error in errors if cause not in error]


def test_the_empty_page_shows_a_command_whose_flip_appears_without_a_reload(page, processes):
    server, requests = processes.embedded(), []
    page.on("request", lambda request: requests.append(request))
    page.goto(server.url)
    expect(page.get_by_role("heading", name="Send a first flip")).to_be_visible()

    command = page.locator("[data-slot=curl]").inner_text()
    assert command.startswith(f"curl {server.url}/flips -d '")
    server.post(command.split("'")[1].encode())

    expect(listed(page)).to_have_text(["lab-7"])
    expect(page.locator("#fleet h1")).to_have_text("No coin needs attention")
    expect(page.locator("#empty")).to_be_hidden()
    assert sum(request.is_navigation_request() for request in requests) == 1
    assert all(request.url.startswith(f"{server.url}/") for request in requests)


def test_the_list_puts_alarming_coins_first_and_can_be_searched_and_sorted(page, server):
    page.goto(server.url)
    expect(listed(page)).to_have_text(["z-bent", "lab-7", "a-fair"])
    expect(page.locator("#fleet h1")).to_have_text("1 coin needs attention")
    expect(page.locator(".tiles b")).to_have_text(["1", "0", "0", "1", "1"])
    band, bent = (page.locator(f"tbody {bar}").first.bounding_box() for bar in (".band", ".range"))
    assert bent["x"] > band["x"] + band["width"]

    page.get_by_label("Order").select_option("Most flips")
    expect(listed(page)).to_have_text(["a-fair", "z-bent", "lab-7"])
    page.get_by_label("Search").fill("A")
    expect(listed(page)).to_have_text(["a-fair", "lab-7"])
    page.get_by_role("button", name="Undecided").click()
    expect(listed(page)).to_have_text(["lab-7"])
    page.reload()
    expect(listed(page)).to_have_text(["lab-7"])
    page.get_by_label("Search").fill("nothing")
    expect(page.get_by_text("No coin matches.")).to_be_visible()

    server.post([{"coin": f"more-{n}", "outcome": "H"} for n in range(60)])
    page.get_by_role("link", name="Fleet").click()
    expect(page.get_by_text("Showing 50 of 63.")).to_be_visible()
    page.get_by_role("button", name="Show more").click()
    expect(listed(page)).to_have_count(63)


def test_a_coin_is_reached_by_keyboard_and_moves_live_at_its_own_address(page, server):
    page.goto(server.url)
    expect(listed(page)).to_have_count(3)
    page.get_by_label("Order").focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    server.post({"coin": "b-bent", "heads": 0, "tails": 50})
    expect(listed(page)).to_have_count(4)
    page.keyboard.press("Enter")

    expect(page).to_have_url(f"{server.url}/?coin=lab-7")
    expect(figure(page, "95% credible interval")).to_have_text("0.3903 to 0.8907")
    expect(figure(page, "95% safe interval")).to_have_text("0.2677 to 0.9631")
    chart = page.locator("#coin .belief canvas")
    before = chart.evaluate("canvas => canvas.toDataURL()")
    server.post({"coin": "lab-7", "heads": 700, "tails": 300})
    expect(page.locator("#coin .words")).to_have_text("biased: above 0.5 ± 0.05")
    assert chart.evaluate("canvas => canvas.toDataURL()") != before

    server.request("POST", "/retire?coin=lab-7")
    expect(page.get_by_text("There is no coin of this name.")).to_be_visible()
    page.go_back()
    expect(listed(page)).to_have_text(["b-bent", "z-bent", "a-fair"])


def test_awkward_names_and_rejects_stay_text_and_fit_a_phone(page, processes):
    server = processes.embedded()
    server.post([{"coin": name, "outcome": "H"} for name in AWKWARD])
    server.post({"coin": "x", "outcome": "<b>edge</b>"})
    page.set_viewport_size({"width": 360, "height": 740})
    policy = page.goto(server.url).headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy

    expect(page.locator("#rejects h3")).to_have_text("unknown_outcome \N{MULTIPLICATION SIGN} 1")
    expect(page.locator("#rejects li code")).to_contain_text("<b>edge</b>")
    assert listed(page).all_text_contents() == sorted(AWKWARD)
    for place, name in enumerate(sorted(AWKWARD)):
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        listed(page).nth(place).click()
        expect(figure(page, "Flips")).to_have_text("1")
        assert page.locator("#coin h1").text_content() == name
        eventually(lambda: page.evaluate("document.documentElement.scrollWidth") == 360)
        page.go_back()
    assert page.locator("main img, #rejects b").count() == 0


def test_trying_it_narrows_a_posterior_and_writes_no_coin(page, processes, errors):
    server = processes.embedded()
    page.goto(f"{server.url}/?try")
    expect(figure(page, "95% credible interval")).to_have_text("0.0250 to 0.9750")
    for side in ["Heads"] * 7 + ["Tails"] * 3:
        page.get_by_role("button", name=side).click()
    expect(figure(page, "95% credible interval")).to_have_text("0.3903 to 0.8907")

    prior = page.get_by_label("Prior", exact=True)
    prior.fill("biases(0.25,0.75)")
    prior.press("Enter")
    expect(figure(page, "Mean")).to_have_text("0.7439")  # (0.25 + 0.75 * 3**4) / (1 + 3**4)
    prior.fill("<nonsense>")
    prior.press("Enter")
    expect(page.locator("#trial .error")).to_contain_text("The prior is '<nonsense>'; use uniform")
    forgive(errors, "400")

    page.get_by_role("button", name="Start over").click()
    page.get_by_role("slider").fill("0")
    page.get_by_role("button", name="Flip 100").click()
    expect(figure(page, "Heads and tails")).to_have_text("0 and 100")
    expect(page.locator("#trial .words")).to_contain_text("biased: below")
    page.get_by_role("button", name="Keep flipping").click()
    expect(figure(page, "Heads and tails")).not_to_have_text("0 and 100")
    assert server.get("/coins").json["coins"] == []
    assert server.metric("flips_total") == 0


def test_the_token_is_asked_for_and_no_data_comes_without_it(page, processes, errors):
    server = processes.embedded(env={"FLIPSTREAM_TOKEN": TOKEN})
    server.post(FLEET, {"Authorization": f"Bearer {TOKEN}".encode()})
    for path in ("/page/fleet", "/page/coin?coin=lab-7", "/static/../coins", "/static/x.js"):
        assert server.get(path).status == 401
    assert server.post({"prior": "uniform", "flips": ""}, path="/page/try").status == 401
    assert server.get("/", {"Host": "behind-a-proxy.example"}).status == 200

    page.goto(f"{server.url}/?coin=lab-7")
    expect(page.get_by_label("Token")).to_be_focused()
    assert errors == []
    page.keyboard.type("wrong\n")
    expect(page.get_by_text("The server refused that token.")).to_be_visible()
    forgive(errors, "401")
    page.keyboard.type(f"{TOKEN}\n")
    expect(figure(page, "Flips")).to_have_text("10")
    page.reload()
    expect(figure(page, "Flips")).to_have_text("10")


def test_off_loopback_with_no_token_there_is_no_page(processes):
    server = processes.start("run", "--http", "0.0.0.0:0").ready()

    for path in ("/", "/static/main.js", "/page/fleet"):
        assert server.get(path).status == 403
    assert server.get("/metrics").status == 200


def test_a_lost_connection_is_shown_and_recovered_from(page, server, processes, errors):
    page.goto(server.url)
    expect(listed(page)).to_have_count(3)
    address = f"127.0.0.1:{server.port}"

    server.kill()
    expect(page.get_by_role("alert")).to_contain_text("The connection is lost.")
    processes.embedded("--http", address).post({"coin": "after", "outcome": "T"})

    expect(listed(page)).to_have_count(4)
    expect(page.get_by_role("status")).to_have_text("Live")
    expect(page.locator("#trouble")).to_be_hidden()
    forgive(errors, "net::ERR_")


def test_the_routes_report_silence_and_the_rate_and_refuse_bad_input(processes):
    server = processes.embedded("--silent-after", 0.01)

    def overview():
        server.post({"coin": "quiet", "outcome": "H"})
        return server.get("/page/fleet?show=silent").json["content"]

    assert eventually(lambda: overview()["flips_per_second"]) > 0
    (row,) = eventually(lambda: server.get("/page/fleet?show=silent").json["content"]["rows"])
    assert row["is_silent"]
    for path in ("/page/fleet?limit=501", "/page/fleet?show=odd", "/page/coin"):
        assert server.get(path).status == 400
    for flips in ("HX", "H\n", "H" * 100_001, 7):
        assert server.post({"prior": "uniform", "flips": flips}, path="/page/try").status == 400
    ruled_out = server.post({"prior": "point(1)", "flips": "T"}, path="/page/try").json["content"]
    assert "rule out" in ruled_out["row"]["verdict"]


def test_a_kafka_worker_shows_the_whole_fleet(page, app):
    worker = app.worker()
    page.goto(worker.url)
    worker.ready().post([*FLEET, {"coin": "x", "outcome": "edge"}])

    expect(listed(page)).to_have_text(["z-bent", "lab-7", "a-fair"])
    expect(page.locator("#rejects h3")).to_contain_text("unknown_outcome")
    listed(page).first.click()
    expect(figure(page, "Heads and tails")).to_have_text("900 and 100")
