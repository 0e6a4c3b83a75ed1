"""The console, in headless Chromium."""

import csv
import io
import json
import random
import re
import shutil
import subprocess

import pytest
from conftest import CHURN, ROOT, ROW
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    # No name resolves, but for one that stands for a page's own name pointed at this machine.
    names = "--host-resolver-rules=MAP rebound.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[names, "--no-proxy-server"])


@pytest.fixture
def page(browser):
    """It fails the test on a script's error, a breach of the content policy, or a request to another host."""
    page, faults = browser.new_page(), []
    page.on("pageerror", faults.append)
    page.on("console", lambda said: said.type != "error" or "Failed to load" in said.text or faults.append(said.text))
    page.on("request", lambda sent: re.match(r"(blob:)?http://127\.0\.0\.1:", sent.url) or faults.append(sent.url))
    page.on("dialog", lambda dialog: dialog.accept() if dialog.type == "confirm" else faults.append(dialog.message))
    yield page
    page.close()
    assert not faults


def link(page, name):
    return page.get_by_role("link", name=name, exact=True)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def card(page, title):
    return page.locator("section", has=page.get_by_role("heading", name=title, exact=True))


def upload(page, name, content):
    page.locator("input[type=file]").set_input_files({"name": name, "mimeType": "text/csv", "buffer": content})


def test_from_upload_to_prediction(page, start):
    service = start()
    page.goto(f"{service.url}/#/models")
    link(page, "Choose a dataset").click()
    # The page of models has a file input too, which must be gone first.
    expect(page.get_by_role("heading", name="Datasets", exact=True)).to_be_visible()
    upload(page, "ragged.csv", b"a,b\n1,2\n1,2\n1,2\n3,4,5,6\n")
    expect(page.get_by_role("alert")).to_contain_text("ine 5")
    upload(page, "churn.csv", CHURN)
    expect(page.get_by_role("img", name="How tenure is distributed")).to_be_visible()
    link(page, "Train a model").click()
    page.get_by_label("Column to predict").select_option("churned")
    page.get_by_label("Type of support_calls").select_option("category")
    button(page, "Train").click()
    link(page, "Open the model").click()

    model = service.ask("GET", "models/churn")
    figures = model["metrics"]["validation"]
    assert model["spec"]["types"] == {"support_calls": "category"}
    expect(page.locator(".tile", has_text="ROC AUC")).to_contain_text(f"{figures['roc_auc']:.3f}")
    expect(page.locator("table.matrix td[title]")).to_have_text(
        [f"{n:.0f}" for row in figures["confusion_matrix"] for n in row]
    )
    expect(page.locator("svg.chart").nth(3)).to_be_visible()
    expect(page.locator("output")).to_have_text(["0.500", f"{figures['precision']:.1%}", f"{figures['recall']:.1%}"])
    page.get_by_role("slider").press("Home")
    leavers = CHURN.count(b",yes\n") / 1000
    expect(page.locator("output").nth(1)).to_have_text(f"{leavers:.1%}")
    expect(page.locator("output").nth(2)).to_have_text("100.0%")

    link(page, "Effects").press("Enter")
    effects = {item["name"]: item for item in service.ask("GET", "models/churn/effects")["items"]}
    expect(card(page, "tenure").get_by_role("img")).to_have_accessible_name("Chance of yes, % against tenure")
    expect(card(page, "contract")).to_contain_text(f"{effects['contract']['levels'][0]['probability']:.1%}")

    link(page, "Weights").press("Enter")
    expect(card(page, "Importance")).to_contain_text(model["importance"][0]["column"])
    expect(card(page, "Decision boundary").get_by_role("img")).not_to_have_js_property("naturalWidth", 0)
    expect(link(page, "Weights")).to_be_focused()
    link(page, "Try it").click()
    expect(button(page, "Predict")).to_be_visible()
    for name, value in ROW.items():
        control = page.locator("label", has=page.get_by_text(name, exact=True)).locator("input, select")
        (control.fill if name in ("tenure", "monthly_charge") else control.select_option)(str(value).lower())
    button(page, "Predict").press("Enter")
    chance = service.predict("churn").json()["predictions"][0]["probabilities"]["yes"]
    expect(card(page, "Answer")).to_contain_text(f"yes{chance:.1%}")
    expect(card(page, "Why")).to_contain_text("contract=monthly")

    page.get_by_label("Columns to keep").fill("customer_id")
    with page.expect_download() as scores:
        page.get_by_label("Score a file").set_input_files(ROOT / "examples/churn.csv")
    by_api = service.send("POST", "models/churn/predict?keep=customer_id", data=CHURN, headers={"accept": "text/csv"})
    assert scores.value.path().read_bytes() == by_api.content
    page.get_by_label("Measure on a file").set_input_files(ROOT / "examples/churn.csv")
    expect(card(page, "A whole file")).to_contain_text(f"{model['metrics']['training']['accuracy']:.1%}")

    link(page, "Quality").click()
    for _ in range(30):
        page.get_by_role("slider").press("ArrowRight")
    shown = page.locator("output").all_text_contents()
    link(page, "Train a version with this threshold").click()
    button(page, "Train").click()
    link(page, "Open the model").click()
    expect(page.locator("h1")).to_have_text("churn@2")
    expect(page.locator("output").first).to_have_text(shown[0])
    link(page, "Versions").click()
    link(page, "churn@1").click()
    button(page, "Point it at churn@1").click()
    expect(page.locator(".title .badge")).to_have_text("production")
    assert service.predict("churn").json()["model"] == "churn@1"
    card(page, "Compare on the same rows").get_by_label("Dataset").select_option(index=1)
    button(page, "Compare").click()
    expect(card(page, "Compare on the same rows")).to_contain_text("95% interval")
    with page.expect_download() as download:
        button(page, "JSON").click()
    assert download.value.path().read_bytes() == service.send("GET", "models/churn@1/export").content
    button(page, "Delete churn@1").click()
    expect(page.get_by_role("alert")).to_contain_text("production")
    page.get_by_role("navigation", name="Main").get_by_text("Models").click()
    page.get_by_label("Import a model").set_input_files(download.value.path())
    expect(page.locator("h1")).to_have_text("churn@3")


def test_names_and_labels_that_are_markup_stay_text(page, start):
    marks = ["<img src=x onerror=alert(1)>", "</svg><script>alert(2)</script>", "'$(echo no)'\"><b>`x`", "__proto__"]
    rng, file, service = random.Random(1), io.StringIO(), start()
    rows = [(at % 3 + rng.random(), rng.random(), rng.choice(marks), marks[at % 3]) for at in range(120)]
    csv.writer(file).writerows([[marks[0], marks[1], marks[3], marks[2]], *rows])

    def check(*texts):
        for text in texts:
            expect(page.locator("main")).to_contain_text(text)
        expect(page.locator("[aria-busy=true]")).to_have_count(0)
        expect(page.locator("main :is(script, b, img:not([src^='blob:']))")).to_have_count(0)

    page.goto(service.url)
    upload(page, marks[0], file.getvalue().encode())
    check(*marks)
    link(page, "Train a model").click()
    page.get_by_label("Column to predict").select_option(marks[2])
    page.get_by_label("Model name").fill("m")
    check(*marks)
    by_curl = subprocess.run(page.locator("pre").text_content(), shell=True, capture_output=True, check=True)
    assert json.loads(by_curl.stdout)["spec"]["target"] == marks[2]
    button(page, "Train").click()
    check(f"Predict {marks[2]}")
    link(page, "Open the model").click()
    check("Confusion matrix", *marks[:3])
    link(page, "Weights").click()
    check("Decision boundary", *marks)
    link(page, "Try it").click()
    check("Why", *marks)
    expect(page.locator(".answer")).to_have_text(marks[0])
    for name, shown in [("Jobs", marks[2]), ("Models", "m@2"), ("Datasets", marks[0])]:
        page.get_by_role("navigation", name="Main").get_by_text(name).click()
        expect(page.locator("h1")).to_have_text(name)
        check(shown)

    page.goto(f"{service.url}/api/v1/models/m/boundary")
    expect(page.locator("script, img")).to_have_count(0)
    expect(page.locator("text", has_text=marks[1]).first).to_be_visible()


def test_a_job_is_followed_cancelled_or_explained(page, start):
    service = start()
    dataset = service.upload()
    page.goto(f"{service.url}/#/jobs/{service.post_slow_job(dataset)['id']}")
    expect(page.get_by_role("img", name="Cost against Seconds watched")).to_be_visible()
    expect(page.get_by_role("progressbar", name="Done")).to_be_visible()
    button(page, "Cancel").click()
    expect(page.get_by_role("status")).to_have_text("cancelled")
    link(page, "Train again").click()
    expect(page.get_by_label("Column to predict")).to_have_value("churned")
    expect(page.get_by_label("Any other fields")).to_have_value(re.compile('"solver":"sgd"'))
    page.get_by_label("Any other fields").fill('{"strenght": 1}')
    button(page, "Train").click()
    expect(page.get_by_role("alert")).to_contain_text("the nearest is strength")
    page.get_by_label("Any other fields").fill('{"loss": "square", "solver": "gd", "learning_rate": 50}')
    button(page, "Train").click()
    expect(page.get_by_role("alert")).to_contain_text("The training ran away")


def test_several_files_become_one_dataset(page, start):
    service = start()
    page.goto(service.url)
    files = [{"name": f"week-{week}.csv", "mimeType": "text/csv", "buffer": CHURN} for week in (1, 2)]
    page.locator("input[type=file]").set_input_files(files)
    expect(page.get_by_role("heading", name="week-1.csv and 1 more")).to_be_visible()
    assert service.ask("GET", "datasets")["items"][0]["rows"] == 2000


def test_it_asks_for_the_key(page, start):
    page.goto(start("--api-key=right").url)
    page.get_by_label("API key").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("does not know that key")
    page.keyboard.type("right\n")
    upload(page, "churn.csv", CHURN)
    link(page, "Train a model").click()
    expect(page.locator("pre")).to_contain_text("Bearer $API_KEY")
    button(page, "Forget key").click()
    expect(page.locator("h1")).to_have_text("Enter an API key")


def test_every_page_fits_a_narrow_screen(page, start):
    service = start()
    rng = random.Random(1)
    rows = [
        {"pixels": [rng.random() + (at == row % 16) for at in range(16)], "y": f"class_{row % 40}"}
        for row in range(400)
    ]
    dataset = service.upload(json.dumps(rows))
    service.train(dataset, target="y", image_shape=[4, 4])
    job = service.ask("GET", "jobs")["items"][0]["id"]
    page.set_viewport_size({"width": 360, "height": 700})
    tabs = [f"models/m/{tab}" for tab in ["quality", "effects", "weights", "try", "versions"]]
    for place in [
        "datasets",
        f"datasets/{dataset}",
        f"datasets/{dataset}/train",
        "jobs",
        f"jobs/{job}",
        "models",
        *tabs,
    ]:
        page.goto("about:blank")
        page.goto(f"{service.url}/#/{place}")
        expect(page.locator("h1")).to_be_visible()
        expect(page.locator("[aria-busy=true], [role=alert]")).to_have_count(0)
        assert page.evaluate("() => document.documentElement.scrollWidth") == 360, place


def test_every_file_is_served_under_the_policy(start):
    service = start()
    for file in (ROOT / "src/http/console/files").iterdir():
        reply = service.send("GET", "/" if file.name == "index.html" else f"/console/{file.name}")
        policy = reply.headers["content-security-policy"]
        assert reply.content == file.read_bytes() and "default-src 'none'" in policy and "unsafe" not in policy


@pytest.mark.parametrize("flags", [[], ["--allow-anonymous"]])
def test_a_page_from_elsewhere_cannot_use_a_service_with_no_key(browser, start, flags):
    service, page = start(*flags), browser.new_page()
    # A document with no content policy, as the other site's own page would be.
    page.goto(service.url.replace("127.0.0.1", "rebound.test") + "/health/live")
    ask = "([url, options]) => fetch(url, options).then(reply => reply.status)"
    disguises = [{}, {"Accept-Language": ""}, {"Sec-Fetch-Mode": "cors"}]
    assert all(page.evaluate(ask, ["/api/v1/datasets", {"headers": headers}]) == 403 for headers in disguises)
    post = {"method": "POST", "body": "a,b\n1,2", "mode": "no-cors"}
    assert page.evaluate(ask, ["/api/v1/datasets", post]) == 403
    page.evaluate(ask, [f"{service.url}/api/v1/datasets", post])
    assert service.ask("GET", "datasets")["items"] == []
