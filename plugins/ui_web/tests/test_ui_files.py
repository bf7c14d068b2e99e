"""Files that are attached to a message: how they get there, what they cost, and what is refused."""

import base64
import re

import pytest
from playwright.sync_api import expect

from support.assets import picture

CODE = 'def greet():\n    return "Grüße"  # ```\n'
# Fires an event as the browser does when files are dropped or pasted on the page's header.
HAND_OVER = """([how, name, text]) => {
  const data = new DataTransfer();
  data.items.add(new File([text], name));
  const options = { bubbles: true, cancelable: true, dataTransfer: data, clipboardData: data };
  const event = how === "paste" ? new ClipboardEvent(how, options) : new DragEvent(how, options);
  document.querySelector("header").dispatchEvent(event);
  return event.defaultPrevented;
}"""


def attach(tab, files):
    with tab.page.expect_file_chooser() as chooser:
        tab.button("Attach files").first.click()
    chosen = [{"name": name, "mimeType": "", "buffer": data} for name, data in files.items()]
    chooser.value.set_files(chosen)


def chips(tab):
    return tab.page.locator(".composer:visible").get_by_role("listitem")


def text_of(tab, chip):
    chip.get_by_role("button").first.click()
    text = tab.page.get_by_role("dialog").locator("pre").text_content()
    tab.page.keyboard.press("Escape")
    return text


def small_pdf(font="/Subtype /Type1 /BaseFont /Helvetica", text="(Hi)", page="", trailer=""):
    """A PDF of one page. It has no table of its objects, which readers then make themselves."""
    content = f"BT /F 12 Tf 20 50 Td {text} Tj ET"
    return f"""%PDF-1.4
1 0 obj << /Type /Catalog /Pages 2 0 R >> endobj
2 0 obj << /Type /Pages /Kids [3 0 R] /Count 1 >> endobj
3 0 obj << /Type /Page /Parent 2 0 R /MediaBox [0 0 200 100] /Contents 4 0 R {page}
  /Resources << /Font << /F << /Type /Font {font} >> >> >> >> endobj
4 0 obj << /Length {len(content)} >> stream
{content}
endstream endobj
trailer << /Root 1 0 R {trailer} >>
""".encode()


def japanese_pdf(encoding):
    """Its font is not embedded, so its text can be read only with a character map."""
    system = "/CIDSystemInfo << /Registry (Adobe) /Ordering (Japan1) /Supplement 2 >>"
    descriptor = "/FontDescriptor << /Type /FontDescriptor /FontName /HeiseiMin-W3 /Flags 6 >>"
    inner = f"/Type /Font /Subtype /CIDFontType0 /BaseFont /HeiseiMin-W3 {system} {descriptor}"
    font = f"/Subtype /Type0 /BaseFont /HeiseiMin-W3 /Encoding /{encoding}"
    return small_pdf(f"{font} /DescendantFonts [<< {inner} >>]", "<65E5672C>")


def test_files_come_by_button_paste_and_drop_and_the_model_reads_them(tab, server):
    fetched = []
    tab.page.on("request", lambda request: fetched.append(request.url))
    attach(tab, {"greet.py": CODE.replace("\n", "\r\n").encode("utf-16")})
    expect(chips(tab)).to_have_count(1)
    tab.page.evaluate(HAND_OVER, ["dragenter", "dropped.ts", ""])
    expect(tab.page.get_by_text("Drop to attach")).to_be_visible()
    assert tab.page.evaluate(HAND_OVER, ["drop", "dropped.ts", "\ufefflet a = 1;"])
    expect(tab.page.get_by_text("Drop to attach")).to_be_hidden()
    expect(chips(tab)).to_have_count(2)
    assert tab.page.evaluate(HAND_OVER, ["paste", "pasted.txt", "Not wanted"])
    tab.button("Remove pasted.txt").click()
    assert not [url for url in fetched if "pdf" in url]

    printer = tab.page.context.new_page()
    printer.set_content("<p>My dog is named Biscuit.<p style='break-before: page'>He is four.")
    attach(tab, {"Dog.PDF": printer.pdf()})
    printer.close()
    blocks = [
        f"File: greet.py\n````\n{CODE}````",
        "File: dropped.ts\n```\nlet a = 1;\n```",
        "File: Dog.PDF\n```\n[Page 1]\nMy dog is named Biscuit.\n\n[Page 2]\nHe is four.\n```",
    ]
    counts = [server.call("POST", "/tokenize", {"content": text})[1]["count"] for text in blocks]
    names = ["greet.py", "dropped.ts", "Dog.PDF"]
    labels = [f"{name} {count} tokens" for name, count in zip(names, counts, strict=True)]
    expect(chips(tab)).to_have_text(labels)
    assert text_of(tab, chips(tab).first) == CODE

    tab.extra["max_tokens"] = 20
    tab.ask("What is the name of my dog?")
    expect(tab.text).to_contain_text("Biscuit")
    assert tab.sent[0]["messages"][0]["content"] == "\n\n".join(
        [*blocks, "What is the name of my dog?"]
    )
    expect(chips(tab)).to_have_count(0)
    expect(tab.questions.get_by_role("listitem").last).to_have_text("Dog.PDF 2 pages")

    tab.view("Models")
    assert tab.page.evaluate(HAND_OVER, ["drop", "lost.txt", "The page must stay."])
    expect(tab.alert).to_contain_text("drop it on Chat or Compare")
    tab.view("Compare")
    expect(tab.page.get_by_label("Prompt for both")).to_be_visible()
    tab.page.evaluate(HAND_OVER, ["drop", "both.txt", "For both"])
    expect(chips(tab)).to_have_text([re.compile(r"both.txt \d+ tokens")])


def test_files_that_will_not_fit_are_said_so_and_not_lost(visit, server):
    tab = visit(server, fails=["/v1/chat/completions"])
    notes = tab.page.locator(".composer:visible .notes")
    attach(tab, {"long.txt": b"word " * 1900})
    expect(notes).to_contain_text(re.compile(r"This file will leave only 1\d\d tokens"))
    attach(tab, {"more.txt": b"word " * 200})
    expect(notes).to_contain_text(re.compile(r"will not fit: 2,1\d\d tokens, .* holds 2,048"))
    tab.send("Sum up.")
    expect(tab.alert).to_contain_text("too long for the model")
    expect(chips(tab)).to_have_count(2)
    tab.button("Remove long.txt").click()
    expect(notes).to_be_empty()


def test_a_file_that_cannot_be_read_is_refused_with_the_cause_and_the_rest_stay(visit, server):
    tab = visit(server, fails=["/ui/vendor/pdf/UniJIS-UTF32-H.bcmap"])
    lock = f"/Filter /Standard /V 1 /R 2 /P -4 /O <{'ab' * 32}> /U <{'cd' * 32}>"
    field = "/Subtype /Widget /FT /Tx /T (Surname) /V (Okafor) /Rect [0 0 90 20]"
    refused = {
        "scan.pdf": (picture("white", kind="PDF"), "has no text, so it may be a scan"),
        "locked.pdf": (small_pdf(trailer=f"/Encrypt << {lock} >> /ID [(a) (a)]"), "is locked"),
        "cut.pdf": (small_pdf()[:60], "is damaged"),
        "rare.pdf": (japanese_pdf("UniJIS-UTF32-H"), "has text in an encoding that cannot"),
        "report.docx": (b"PK\3\4\0\0", "is not text, code, a PDF or a picture"),
        "old.txt": (CODE.encode("cp1252"), "is not text in UTF-8 or UTF-16"),
        "blank.txt": (b"\r\n", "is empty"),
        "photo": (picture("red"), "is a picture, and this model cannot see images"),
    }
    read = {
        "form.pdf": (small_pdf(page=f"/Annots [<< {field} >>]"), "Hi\nSurname: Okafor"),
        "japan.pdf": (japanese_pdf("UniJIS-UCS2-H"), "日本"),
    }
    attach(tab, {name: data for name, (data, _) in (refused | read).items()})
    for name, (_, cause) in refused.items():
        expect(tab.alert).to_contain_text(f"The file {name} {cause}")
    expect(chips(tab)).to_have_count(2)
    assert [text_of(tab, chip) for chip in chips(tab).all()] == [text for _, text in read.values()]
    tab.page.evaluate(f"({HAND_OVER})(['drop', 'huge.log', 'a'.repeat(4e6 + 1)])")
    expect(tab.alert).to_contain_text("The file huge.log is over 4 MB")


@pytest.mark.long
def test_the_limits_on_a_pdf_and_on_the_number_of_files(tab):
    expect(tab.box).to_be_visible()
    tab.page.evaluate(f"({HAND_OVER})(['drop', 'huge.pdf', 'a'.repeat(50e6 + 1)])")
    expect(tab.alert).to_contain_text("The file huge.pdf is over 50 MB")
    printer = tab.page.context.new_page()
    printer.set_content("<p style='break-after: page'>a" * 2001)
    attach(tab, {"book.pdf": printer.pdf()})
    expect(tab.alert).to_contain_text("The file book.pdf has over 2,000 pages")
    attach(tab, {f"{number}.txt": b"a" for number in range(21)})
    expect(tab.alert).to_contain_text("A message can have 20 attachments")
    expect(chips(tab)).to_have_count(0)


@pytest.mark.long
def test_a_file_that_is_still_being_read_holds_up_sending_and_enters_no_other_chat(tab):
    tab.ask("Hello", "Hi")
    held = []
    tab.page.route("**/pdf_text.js", lambda route: held.append(route))
    attach(tab, {"slow.pdf": small_pdf()})
    expect(tab.page.get_by_text("Reading slow.pdf…")).to_be_visible()
    tab.send("Too soon")
    expect(tab.alert).to_contain_text("A file is still being read")
    tab.button("New chat").click()
    expect(tab.answers).to_have_count(0)
    held.pop().continue_()
    expect(tab.alert).to_contain_text("while slow.pdf was being read. Attach it again.")
    expect(chips(tab)).to_have_count(0)
    assert len(tab.sent) == 1


def test_a_conversation_with_a_picture_goes_on_with_a_text_model(tab):
    image = f"data:image/png;base64,{base64.b64encode(picture('red')).decode()}"
    messages = [
        {"role": "user", "content": "What colour?", "images": [image]},
        {"role": "assistant", "content": "Red."},
    ]
    conversation = {"id": "seen", "title": "Seen", "messages": messages}
    tab.import_file(
        {"format": "booster-conversations", "version": 1, "conversations": [conversation]}
    )
    tab.titles.click()
    expect(tab.answers).to_have_count(1)
    tab.ask("Name a fruit of that colour.", "Cherry")
    expect(tab.text).to_have_text("Cherry")
    expect(tab.answers.last).to_contain_text("1 image left out")
    note = "[A picture was attached here, which you cannot see.]"
    assert tab.sent[0]["messages"][0]["content"] == f"{note}\n\nWhat colour?"
    expect(tab.questions.get_by_alt_text("Image 1")).to_be_visible()
