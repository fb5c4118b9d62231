//! Every form of a decoder gives the tokens of the form that has no cache.

use enco_generate::{Generator, Settings, Tokens};

use crate::load;
use crate::transformer::{CONTEXT, Cache, decoder, encoder, merged};

fn export(files: &[(&str, &str)]) -> Generator {
    let config = format!(r#"{{"n_positions": {CONTEXT}, "decoder_start_token_id": 3}}"#);
    load(&[files, &[("config.json", &config)]].concat()).unwrap()
}

fn prompt(len: usize) -> Vec<u32> {
    (0..len as u32).map(|n| (n * n + n / 5) % 14).collect()
}

fn generated(tokens: &mut Tokens, prompt: &[u32], settings: &Settings) -> Vec<u32> {
    tokens
        .start(prompt, settings)
        .unwrap()
        .map(Result::unwrap)
        .collect()
}

#[test]
fn decoders_with_any_cache() {
    let single = |cache| export(&[("model.coco", &decoder(cache, false))]);
    let apart = [Cache::Started, Cache::Counted].map(|cache| decoder(cache, false));
    let exports = [
        single(Cache::Positioned),
        single(Cache::Counted),
        single(Cache::Spliced),
        export(&[("decoder_model_merged.coco", &merged())]),
        export(&[
            ("decoder_model.coco", &apart[0]),
            ("decoder_with_past_model.coco", &apart[1]),
        ]),
    ];
    let mut lines = exports.map(|generator| generator.tokens());
    let mut reference = single(Cache::None).tokens();
    // One token, a cache that outgrows its room, chunks that share a start, and the context's end.
    for (len, count) in [(1, 5), (7, 140), (259, 6), (30, 4), (CONTEXT - 9, 99)] {
        let settings = Settings::default()
            .max_tokens(count)
            .temperature(1.0)
            .seed(len as u64);
        let expected = generated(&mut reference, &prompt(len), &settings);
        assert_eq!(expected.len(), count.min(CONTEXT + 1 - len));
        for (n, tokens) in lines.iter_mut().enumerate() {
            assert_eq!(
                generated(tokens, &prompt(len), &settings),
                expected,
                "export {n} after {len}"
            );
        }
    }
}

#[test]
fn drafts_change_no_token() {
    for cache in [Cache::Positioned, Cache::Counted, Cache::Spliced] {
        let mut tokens = export(&[("model.coco", &decoder(cache, false))]).tokens();
        for settings in [
            Settings::default(),
            Settings::default()
                .top_k(2)
                .temperature(0.5)
                .repetition_penalty(1.1),
        ] {
            let expected = generated(&mut tokens, &prompt(200), &settings.clone().draft(0));
            for draft in [1, 7, 11] {
                tokens
                    .start(&prompt(200), &settings.clone().draft(draft))
                    .unwrap();
                let mut found = Vec::new();
                let mut has_run_ahead = false;
                while let Some(token) = tokens.next() {
                    has_run_ahead |= tokens.cached() > 200 + found.len();
                    found.push(token.unwrap());
                }
                assert!(has_run_ahead, "no draft was right");
                assert_eq!(found, expected, "{cache:?}, {draft}");
            }
        }
    }
}

#[test]
fn an_encoder_s_cache_lasts_from_the_first_step() {
    let encoder = ("encoder_model.coco", &*encoder());
    let [whole, first, later] =
        [Cache::None, Cache::Started, Cache::Counted].map(|cache| decoder(cache, true));
    let mut reference = export(&[encoder, ("decoder_model.coco", &whole)]).tokens();
    let mut cached = export(&[
        encoder,
        ("decoder_model.coco", &first),
        ("decoder_with_past_model.coco", &later),
    ])
    .tokens();
    let settings = Settings::default().max_tokens(20);
    let answers = [[1, 2], [9, 5]].map(|source| {
        let expected = generated(&mut reference, &source, &settings);
        assert_eq!(generated(&mut cached, &source, &settings), expected);
        expected
    });
    assert_ne!(answers[0], answers[1]);
}

#[test]
fn a_configuration_may_rename_the_ports() {
    let model = decoder(Cache::Spliced, false);
    let renamed = model
        .replace("input_ids", "tokens_in")
        .replace("%logits", "%scores")
        .replace("past_key_values", "old")
        .replace("present", "new");
    let config = r#"{"model": {"decoder": {
        "filename": "net.coco",
        "inputs": {"input_ids": "tokens_in", "past_key_names": "old.%d.decoder.key", "past_value_names": "old.%d.decoder.value"},
        "outputs": {"logits": "scores", "present_key_names": "new.%d.decoder.key", "present_value_names": "new.%d.decoder.value"}
    }}}"#;
    let exports = [
        export(&[("model.coco", &model)]),
        export(&[("net.coco", &renamed), ("genai_config.json", config)]),
    ];
    let [usual, found] = exports.map(|generator| {
        generated(
            &mut generator.tokens(),
            &prompt(5),
            &Settings::default().max_tokens(9),
        )
    });
    assert_eq!(found, usual);
}
