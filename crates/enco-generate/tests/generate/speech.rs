//! Windows, languages and timestamps, with a model that says the same in every window.

use enco_generate::{End, Generator, Settings, Speech};

use crate::{load, texts};

const START: usize = 14;
const QUIET_LANGUAGE: usize = 15;
const LOUD_LANGUAGE: usize = 16;
const TRANSCRIBE: usize = 17;
const NO_TIMES: usize = 18;
const HALF_A_SECOND: usize = NO_TIMES + 26;
const VOCABULARY: usize = HALF_A_SECOND + 1;

/// Without timestamps it says "3". With them it says "1" for half a second, and starts on a "2".
fn parrot() -> Generator {
    let mut table = vec![0; VOCABULARY * VOCABULARY];
    let digit = |digit: usize| digit + 1;
    let rules = [
        (START, QUIET_LANGUAGE, 1),
        (NO_TIMES, digit(3), 30),
        (digit(3), 0, 30),
        (TRANSCRIBE, NO_TIMES + 1, 30),
        (NO_TIMES + 1, digit(1), 30),
        (digit(1), HALF_A_SECOND, 30),
        (HALF_A_SECOND, HALF_A_SECOND, 30),
        (HALF_A_SECOND, digit(2), 20),
        (digit(2), 0, 30),
    ];
    for (last, next, logit) in rules {
        table[last * VOCABULARY + next] = logit;
    }
    let heard: Vec<_> = (0..VOCABULARY)
        .map(|token| 2 * u8::from(token == LOUD_LANGUAGE))
        .collect();
    let encoder = "
        input %input_features: float32 dims [batch, 8, 100]
        %last_hidden_state = Reduce(kind: Max, keep_dims: true) %input_features
        output %last_hidden_state";
    let decoder = format!(
        "input %input_ids: int64 dims [batch, sequence]
        input %encoder_hidden_states: float32 dims [batch, 1, 1]
        const %table: float32[{VOCABULARY}, {VOCABULARY}] = {table:?}
        const %heard: float32[{VOCABULARY}] = {heard:?}
        %said = Gather(Slices(axis: 0, batch: 0)) %table, %input_ids
        %loudness = Binary(kind: Mul) %encoder_hidden_states, %heard
        %logits = Binary(kind: Add) %said, %loudness
        output %logits"
    );
    let features = r#"{"feature_extractor_type": "WhisperFeatureExtractor", "feature_size": 8, "sampling_rate": 16000,
        "hop_length": 160, "n_fft": 400, "chunk_length": 1}"#;
    let generation = format!(
        r#"{{"decoder_start_token_id": {START}, "no_timestamps_token_id": {NO_TIMES}, "task_to_id": {{"transcribe": {TRANSCRIBE}}},
        "lang_to_id": {{"<|en|>": {QUIET_LANGUAGE}, "<|de|>": {LOUD_LANGUAGE}}}}}"#
    );
    let files = [
        ("encoder_model.coco", encoder),
        ("decoder_model.coco", &decoder),
        ("preprocessor_config.json", features),
        ("generation_config.json", &generation),
    ];
    load(&files).unwrap()
}

/// The text, and the language's token.
fn transcribe(level: f32, seconds: f32, rate: u32, speech: &Speech) -> (String, usize) {
    let tone: Vec<_> = (0..(seconds * rate as f32) as usize)
        .map(|n| level * (3000.0 * n as f32 / rate as f32).sin())
        .collect();
    let mut transcript = parrot()
        .transcribe(&tone, rate, speech, &Settings::default())
        .unwrap();
    let text = texts(&mut transcript).concat();
    assert_eq!(transcript.end(), Some(End::Eos));
    (text, transcript.prompt()[1] as usize)
}

#[test]
fn a_short_sound_is_one_window_in_the_language_that_is_heard_or_given() {
    assert_eq!(
        transcribe(0.9, 0.4, 16000, &Speech::default()),
        ("3".into(), LOUD_LANGUAGE)
    );
    assert_eq!(
        transcribe(0.0, 0.001, 8000, &Speech::default()),
        ("3".into(), QUIET_LANGUAGE)
    );
    assert_eq!(
        transcribe(0.9, 1.0, 44100, &Speech::default().language("EN")),
        ("3".into(), QUIET_LANGUAGE)
    );
}

#[test]
fn each_window_of_a_long_sound_starts_after_the_last_whole_phrase() {
    for rate in [16000, 22050] {
        assert_eq!(transcribe(0.9, 2.2, rate, &Speech::default()).0, "11111");
    }
}

#[test]
fn what_it_cannot_take_is_named() {
    let parrot = parrot();
    let refusal = |samples: &[f32], rate, speech: Speech| {
        parrot
            .transcribe(samples, rate, &speech, &Settings::default())
            .err()
            .unwrap()
            .to_string()
    };
    assert!(refusal(&[0.0], 16000, Speech::default().language("fr")).ends_with("only de, en"));
    assert!(refusal(&[f32::NAN], 16000, Speech::default()).contains("finite"));
    assert!(refusal(&[0.0], 1, Speech::default()).contains("1 Hz"));
    assert!(
        parrot
            .conversation()
            .complete("1", &Settings::default())
            .is_err()
    );
}
