//! One transformer with random weights, in the forms that exporters give it.

const VOCABULARY: usize = 14;
pub(crate) const CONTEXT: usize = 400;
const LAYERS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cache {
    /// It takes the whole text.
    None,
    /// It gives a cache, and takes none.
    Started,
    /// Concatenated, with positions as an input.
    Positioned,
    /// Concatenated, with positions that follow from its length.
    Counted,
    /// Written at the place that the mask tells.
    Spliced,
}

fn weights(name: &str, dims: [usize; 2], scale: f32) -> String {
    let seed: usize = name.bytes().map(usize::from).sum();
    let values: Vec<_> = (0..dims[0] * dims[1])
        .map(|n| scale * ((n * n + seed * n + seed) as f32).sin())
        .collect();
    format!("const %{name}: float32{dims:?} = {values:?}\n")
}

pub(crate) fn pasts() -> impl Iterator<Item = String> {
    (0..LAYERS).flat_map(|layer| ["key", "value"].map(|kind| format!("{layer}.decoder.{kind}")))
}

/// A decoder. If it `has_encoder`, it adds the mean of that one's states to each token.
pub(crate) fn decoder(cache: Cache, has_encoder: bool) -> String {
    let has_past = !matches!(cache, Cache::None | Cache::Started);
    let mut text = "input %input_ids: int64 dims [batch, sequence]\ninput %attention_mask: int64 dims [batch, total]\n".to_owned();
    if cache == Cache::Positioned {
        text += "input %position_ids: int64 dims [batch, sequence]\n";
    }
    for name in pasts().filter(|_| has_past) {
        text +=
            &format!("input %past_key_values.{name}: float32 dims [batch, 2, past_sequence, 8]\n");
    }
    text += match (has_encoder, has_past) {
        (true, true) => {
            "input %past_key_values.0.encoder.key: float32 dims [batch, 1, encoder_sequence, 16]\n"
        }
        (true, false) => {
            "input %encoder_hidden_states: float32 dims [batch, encoder_sequence, 16]\n"
        }
        _ => "",
    };
    text + &body(cache, has_encoder)
}

pub(crate) fn body(cache: Cache, has_encoder: bool) -> String {
    let has_past = !matches!(cache, Cache::None | Cache::Started);
    let mut text = "
        const %zero: int64[] = 0
        const %one: int64[] = 1
        const %second: int64[1] = 1
        const %inner: int64[2] = [1, 2]
        const %split: int64[4] = [1, -1, 2, 8]
        const %joined: int64[3] = [1, -1, 16]
        const %swap: int64[4] = [0, 2, 1, 3]
        const %open: float32[] = 0
        const %closed: float32[] = -1e30
        %ids_shape: int64 = Shape %input_ids
        %mask_shape: int64 = Shape %attention_mask
        %count = Gather(Slices(axis: 0, batch: 0)) %ids_shape, %one
        %total = Gather(Slices(axis: 0, batch: 0)) %mask_shape, %one
    "
    .to_owned();
    text += match cache {
        Cache::Spliced => {
            "%end = Reduce(kind: Sum) %attention_mask, %second\n%start = Binary(kind: Sub) %end, %count"
        }
        _ => "%start = Binary(kind: Sub) %total, %count",
    };
    text += "
        %counted = Range %zero, %count, %one
        %slots = Binary(kind: Add) %counted, %start
        %column = Reshape(Unsqueeze) %slots, %second
        %keys = Range %zero, %total, %one
        %is_earlier: bool = Binary(kind: LessEqual) %keys, %column
        %is_real: bool = Cast %attention_mask
        %is_seen = Binary(kind: And) %is_earlier, %is_real
        %bias: float32 = Select %is_seen, %open, %closed
    ";
    text += &weights("tokens", [VOCABULARY, 16], 1.0);
    text += &weights("places", [CONTEXT, 16], 0.5);
    let positions = if cache == Cache::Positioned {
        "position_ids"
    } else {
        "slots"
    };
    text += &format!(
        "%embedded = Gather(Slices(axis: 0, batch: 0)) %tokens, %input_ids
        %placed = Gather(Slices(axis: 0, batch: 0)) %places, %{positions}\n"
    );
    if has_encoder {
        if !has_past {
            text += "%present.0.encoder.key = Reshape(Unsqueeze) %encoder_hidden_states, %second\n";
        }
        text += &format!(
            "%source = Reduce(kind: Mean) %{}.0.encoder.key, %inner
            %both = Binary(kind: Add) %embedded, %source
            %x0 = Binary(kind: Add) %both, %placed\n",
            if has_past {
                "past_key_values"
            } else {
                "present"
            }
        );
    } else {
        text += "%x0 = Binary(kind: Add) %embedded, %placed\n";
    }
    (0..LAYERS).for_each(|n| text += &layer(n, cache));
    text += &weights("head", [16, VOCABULARY], 1.0);
    text += &format!(
        "%logits = MatMul() %x{LAYERS}, %head\noutput %logits dims [batch, sequence, {VOCABULARY}]\n"
    );
    for name in pasts().filter(|_| cache != Cache::None) {
        text += &format!("output %present.{name}\n");
    }
    if has_encoder && cache == Cache::Started {
        text += "output %present.0.encoder.key\n";
    }
    text
}

fn layer(n: usize, cache: Cache) -> String {
    let mut text = String::new();
    for kind in ["query", "key", "value"] {
        text += &weights(&format!("{kind}_weights{n}"), [16, 16], 0.4);
        text += &format!(
            "%{kind}_rows# = MatMul() %x#, %{kind}_weights#
            %{kind}_split# = Reshape(To) %{kind}_rows#, %split
            %{kind}# = Transpose %{kind}_split#, %swap\n"
        );
    }
    for kind in ["key", "value"] {
        let past = format!("%past_key_values.#.decoder.{kind}");
        let update = match cache {
            Cache::None | Cache::Started => format!("Concat(2) %{kind}#"),
            Cache::Positioned | Cache::Counted => format!("Concat(2) {past}, %{kind}#"),
            Cache::Spliced => format!("Splice(2) {past}, %{kind}#, %start, %total"),
        };
        text += &format!("%present.#.decoder.{kind} = {update}\n");
    }
    text += &format!(
        "%scores# = MatMul(transpose_b: true) %query#, %present.#.decoder.key
        %masked# = Binary(kind: Add) %scores#, %bias
        %weights# = Softmax(axis: -1, beta: 1.0) %masked#
        %mixed# = MatMul() %weights#, %present.#.decoder.value
        %back# = Transpose %mixed#, %swap
        %rows# = Reshape(To) %back#, %joined
        %x{} = Binary(kind: Add) %x#, %rows#\n",
        n + 1
    );
    text.replace('#', &n.to_string())
}

pub(crate) fn encoder() -> String {
    format!(
        "input %input_ids: int64 dims [batch, sequence]
        {}%last_hidden_state = Gather(Slices(axis: 0, batch: 0)) %table, %input_ids
        output %last_hidden_state",
        weights("table", [VOCABULARY, 16], 3.0)
    )
}

/// The first step and the later ones as two branches.
pub(crate) fn merged() -> String {
    let later = decoder(Cache::Counted, false);
    let inputs: Vec<_> = later
        .lines()
        .filter(|line| line.starts_with("input "))
        .collect();
    let names: Vec<_> = inputs
        .iter()
        .filter_map(|line| line.split([' ', ':']).nth(1))
        .collect();
    let branch = |cache, prefix: &str| {
        format!("{}\n{}", inputs.join("\n"), body(cache, false)).replace('%', &format!("%{prefix}"))
    };
    let results: Vec<_> = ["%logits".to_owned()]
        .into_iter()
        .chain(pasts().map(|name| format!("%present.{name}")))
        .collect();
    format!(
        "{}\ninput %use_cache_branch: bool[1]\n{}: float32 = if %use_cache_branch, {} {{\n{}}} else {{\n{}}}\noutput {}",
        inputs.join("\n"),
        results.join(": float32, "),
        names.join(", "),
        branch(Cache::Counted, "later_"),
        branch(Cache::Started, "first_"),
        results.join("\noutput ")
    )
}
