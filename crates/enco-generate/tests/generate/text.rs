//! What the counter writes.

use enco_generate::{End, Generator, Settings};

use crate::{COUNTER, counter_file, load, texts};

fn complete(prompt: &str, settings: Settings) -> (Vec<String>, End) {
    let mut conversation = Generator::load(COUNTER).unwrap().conversation();
    let pieces = texts(conversation.complete(prompt, &settings).unwrap());
    (pieces, conversation.end().unwrap())
}

#[test]
fn a_text_ends_for_each_reason() {
    let joined = |prompt: &str, settings| {
        let (pieces, end) = complete(prompt, settings);
        (pieces.concat(), end)
    };
    let plain = Settings::default;
    assert_eq!(joined("6", plain()), (" 7 8 9".into(), End::Eos));
    assert_eq!(
        joined("6", plain().max_tokens(3)),
        (" 7 ".into(), End::MaxTokens)
    );
    assert_eq!(
        joined("6", plain().max_tokens(0)),
        (String::new(), End::MaxTokens)
    );
    assert_eq!(
        joined("8", plain().ignore_eos(true).stop("3")),
        (" 91 2 ".into(), End::Stop)
    );
    assert_eq!(
        joined(&"1".repeat(1021), plain()),
        (" 2 3".into(), End::Context)
    );
    assert_eq!(
        joined(&"1".repeat(1024), plain()),
        (" ".into(), End::Context)
    );
}

#[test]
fn text_waits_for_whole_characters_and_for_what_may_be_a_stop_string() {
    assert_eq!(complete("0", Settings::default()).0, ["", "é", ""]);
    assert_eq!(complete("0", Settings::default().max_tokens(1)).0, [""]);
    assert_eq!(
        complete("6", Settings::default().stop("7 9").stop("8 9")).0,
        [" ", "", "", "7 ", "", ""]
    );
    assert_eq!(
        complete("8", Settings::default().stop("9!")).0,
        [" ", "", "9"]
    );
}

#[test]
fn a_chat_keeps_its_messages_and_their_cache() {
    let generator = Generator::load(COUNTER).unwrap();
    let mut conversation = generator.conversation();
    conversation.instruct("0").unwrap();
    let left_early = conversation
        .reply("1", &Settings::default())
        .unwrap()
        .take(2);
    assert_eq!(texts(left_early).concat(), " 2");
    assert!(
        conversation
            .reply(&"1".repeat(1024), &Settings::default())
            .is_err()
    );
    conversation.reply("7", &Settings::default()).unwrap();
    assert_eq!(
        conversation.prompt(),
        generator.tokenize("0<end>1 2<end>7").unwrap()
    );
    assert_eq!(conversation.cached(), 4);
    assert_eq!(texts(&mut conversation).concat(), " 8 9");
}

#[test]
fn files_as_windows_saves_them_give_the_same_prompt() {
    let saved = |name| format!("\u{feff}{}", counter_file(name).replace('\n', "\r\n"));
    let names = [
        "model.coco",
        "config.json",
        "tokenizer.json",
        "chat_template.jinja",
    ];
    let files = names.map(saved);
    let generator = load(&[0, 1, 2, 3].map(|n| (names[n], &*files[n]))).unwrap();
    let mut conversation = generator.conversation();
    assert_eq!(
        texts(conversation.reply("7", &Settings::default()).unwrap()).concat(),
        " 8 9"
    );
    assert_eq!(conversation.prompt(), [0, 8]);
}

#[test]
fn a_template_in_the_configuration_has_the_special_tokens_and_python_s_methods() {
    let config = r#"{"bos_token": {"content": "<end>"}, "chat_template": "{{ bos_token + messages[-1]['content'].strip() }}"}"#;
    let generator = load(&[
        ("onnx/model.coco", &counter_file("model.coco")),
        ("tokenizer_config.json", config),
    ])
    .unwrap();
    let mut conversation = generator.conversation();
    assert_eq!(
        conversation
            .reply(" 7 ", &Settings::default())
            .unwrap()
            .prompt(),
        [0, 8]
    );
}
