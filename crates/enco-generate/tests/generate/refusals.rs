//! Each message names its cause.

use enco_generate::{Generator, Settings};

use crate::{COUNTER, counter_file, load};

#[test]
fn folders_that_cannot_serve() {
    let model = counter_file("model.coco");
    let with_pixels = format!("input %pixel_values: float32 dims [n]\n{model}");
    let with_encoder = format!("input %encoder_hidden_states: float32 dims [1, n, 2]\n{model}");
    let without_present = model.replace("output %present.0.key", "");
    let without_logits = model.replace("%logits", "%states");
    let without_width = model.replace("past_sequence, 2]", "past_sequence, width]");
    let cases: [(&[(&str, &str)], &str); 10] = [
        (&[], "no decoder_model_merged.onnx or model.onnx"),
        (
            &[("model.coco", &model), ("tokenizer.json", "")],
            "no tokenizer.json",
        ),
        (
            &[("model.coco", &model), ("config.json", "")],
            "no config.json",
        ),
        (
            &[("model.coco", &model), ("config.json", "{")],
            "config.json: EOF",
        ),
        (
            &[("model.coco", &with_pixels)],
            r#"cannot feed "pixel_values""#,
        ),
        (&[("model.coco", &with_encoder)], "no encoder_model.onnx"),
        (
            &[("model.coco", &without_present)],
            r#"no output "present.0.key""#,
        ),
        (&[("model.coco", &without_logits)], r#"no output "logits""#),
        (&[("model.coco", &without_width)], "the size of the heads"),
        (
            &[(
                "genai_config.json",
                r#"{"model": {"decoder": {"filename": "../model.onnx"}}}"#,
            )],
            "outside",
        ),
    ];
    for (files, cause) in cases {
        let error = load(files).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn prompts_and_settings_that_cannot() {
    let mut conversation = Generator::load(COUNTER).unwrap().conversation();
    let plain = Settings::default;
    let cases = [
        (
            "1".repeat(1025),
            plain(),
            "1025 tokens, but the model's context holds 1024",
        ),
        (String::new(), plain(), "no tokens"),
        ("1".into(), plain().temperature(f32::NAN), "temperature"),
        ("1".into(), plain().top_p(0.0), "top-p"),
        ("1".into(), plain().stop(""), "stop string"),
    ];
    for (prompt, settings, cause) in cases {
        let error = conversation
            .complete(&prompt, &settings)
            .err()
            .unwrap()
            .to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn templates_that_object_or_never_end() {
    let endless = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}";
    for (template, cause) in [
        ("{{ raise_exception('no users') }}", "no users"),
        (endless, "fuel"),
    ] {
        let generator = load(&[
            ("model.coco", &counter_file("model.coco")),
            ("chat_template.jinja", template),
        ])
        .unwrap();
        let error = generator
            .conversation()
            .reply("1", &Settings::default())
            .err()
            .unwrap()
            .to_string();
        assert!(error.contains(cause), "{error}");
    }
}
