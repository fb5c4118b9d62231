//! The processors that have more than their architecture's baseline, as rustc names them.

use neurun_cpu::Target;

const AVX512: &str = "cascadelake cooperlake diamondrapids emeraldrapids graniterapids graniterapids-d graniterapids_d \
    icelake-client icelake-server icelake_client icelake_server novalake rocketlake sapphirerapids \
    tigerlake znver4 znver5";
const AVX_VNNI: &str = "alderlake arrowlake arrowlake-s arrowlake_s clearwaterforest gracemont grandridge lunarlake \
    meteorlake pantherlake raptorlake sierraforest wildcatlake";
const AVX2: &str = "bdver4 broadwell cannonlake core-avx2 core_4th_gen_avx core_4th_gen_avx_tsx core_5th_gen_avx \
    core_5th_gen_avx_tsx haswell knl knm mic_avx512 skx skylake skylake-avx512 skylake_avx512 \
    x86-64-v3 x86-64-v4 znver1 znver2 znver3";
const NEON_I8MM: &str = "ampere1 ampere1a ampere1b ampere1c apple-a15 apple-a16 apple-a17 apple-m4 apple-m5 c1-nano \
    c1-premium c1-pro c1-ultra cortex-a320 cortex-a510 cortex-a520 cortex-a520ae cortex-a710 \
    cortex-a715 cortex-a720 cortex-a720ae cortex-a725 cortex-x2 cortex-x3 cortex-x4 cortex-x925 \
    fujitsu-monaka gb10 grace neoverse-512tvb neoverse-n2 neoverse-n3 neoverse-v1 neoverse-v2 \
    neoverse-v3 neoverse-v3ae olympus oryon-1";
const NEON_DOT: &str = "apple-a13 apple-a14 cortex-a55 cortex-a65 cortex-a65ae cortex-a75 cortex-a76 cortex-a76ae \
    cortex-a77 cortex-a78 cortex-a78ae cortex-a78c cortex-r82 cortex-r82ae cortex-x1 cortex-x1c \
    exynos-m4 exynos-m5 neoverse-e1 neoverse-n1 saphira tsv110";
const HELIUM: &str = "cortex-m52 cortex-m55 cortex-m85";
const DSP: &str = "cortex-m4 cortex-m7 cortex-m33 cortex-m35p cortex-m52 cortex-m55 cortex-m85";

/// Whether these kernels are among the best for the processor.
pub(super) fn suit(kernels: Target, cpu: &str) -> bool {
    let cpus = match kernels {
        Target::Avx512 => AVX512,
        Target::AvxVnni => AVX_VNNI,
        Target::Avx2 => AVX2,
        Target::NeonI8mm => NEON_I8MM,
        Target::NeonDot => NEON_DOT,
        Target::Helium => HELIUM,
        Target::Dsp => DSP,
        _ => "",
    };
    cpus.split_whitespace().any(|name| name == cpu)
}
