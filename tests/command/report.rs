//! `enco report`. `browser.html` looks at the same page in Chromium.

use crate::Desk;

#[test]
fn names_stay_text() {
    let desk = Desk::new();
    desk.write("hostile.coco", include_bytes!("hostile.coco"));
    assert_eq!(
        desk.succeeds("report hostile.coco --seconds 0"),
        "hostile.html\n"
    );
    let page = String::from_utf8(desk.read("hostile.html")).unwrap();
    for markup in [
        "<script",
        "<img",
        "<iframe",
        "<a ",
        "<!--",
        "\" onmouseover",
        "&lt;",
        "\u{202e}",
        "\u{1b}",
    ] {
        assert!(!page.contains(markup), "{markup}");
    }
    assert!(page.contains("&#60;script&#62;alert(1)&#60;/script&#62;"));
}

#[test]
fn only_a_report_is_overwritten() {
    let desk = Desk::new();
    (0..2).for_each(|_| drop(desk.succeeds("report shapes.tflite --seconds 0 -o new/page.html")));
    desk.write("shapes.html", b"mine");
    desk.refuses(
        "report shapes.tflite --seconds 0",
        "shapes.html: it exists, and this command did not write it",
    );
    desk.refuses("report shapes.tflite --seconds 0 -o new", "new: it exists");
    assert_eq!(desk.read("shapes.html"), b"mine");
}
