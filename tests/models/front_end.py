"""The audio front end of the keyword example: from 20 ms of samples to the levels of mel channels."""

import numpy as np
from tflite_writer import Writer, type_code

RATE = 16000
HOP = 320
FRAME = 480
FFT_LENGTH = 512
CHANNELS = 24
HERTZ = (125, 7500)
# Fractional bits.
WEIGHT_BITS = 12
SMOOTHING_BITS = 14
NOISE_BITS = 10
GAIN_BITS = 21
RATIO_BITS = 12
# The transform divides by 512, and the root of the filters' weights multiplies by 64.
LOST_BITS = 3
STEPS_PER_NEPER = 64


def front_end(quantisation: tuple[float, int] | None = None) -> bytes:
    """The model. It gives int16 logarithms, or int8 ones with this scale and zero point."""
    model = Writer()
    samples = model.tensor("samples", "int16", [HOP])
    amplitudes = add_filter_bank(model, *add_spectrum(model, samples))
    features = add_compression(model, amplitudes)
    if quantisation:
        logs, features = features, model.tensor("features", "int8", [CHANNELS])
        model.quantise(logs, 1 / STEPS_PER_NEPER, 0)
        model.quantise(features, *quantisation)
        model.builtin("QUANTIZE", [logs], [features])
    return model.finish([samples], [features])


def add_spectrum(model: Writer, samples: int) -> tuple[int, int]:
    """The energy in each bin of the latest frame, and the bits by which that frame was scaled up."""
    frames = model.tensor("frames", "int16", [1, FRAME])
    valid = model.tensor("valid", "bool", [])
    model.signal("Framer", [samples], [frames, valid], frame_size=FRAME, frame_step=HOP, prefill=True)
    frame = model.tensor("frame", "int16", [FRAME])
    model.builtin("RESHAPE", [frames, model.constant("frame.shape", np.array([FRAME], np.int32))], [frame])

    hann = np.sin(np.pi * (np.arange(FRAME) + 0.5) / FRAME) ** 2
    tapered = model.tensor("tapered", "int16", [FRAME])
    model.signal("Window", [frame, model.constant("hann", fixed(hann))], [tapered], shift=WEIGHT_BITS)
    scaled = model.tensor("scaled", "int16", [FRAME])
    bits = model.tensor("bits", "int32", [])
    model.signal("FftAutoScale", [tapered], [scaled, bits])

    bins = model.tensor("bins", "int16", [FFT_LENGTH + 2])
    model.signal("Rfft", [scaled], [bins], T=type_code("int16"), fft_length=FFT_LENGTH)
    count = FFT_LENGTH // 2 + 1
    energies = model.tensor("energies", "uint32", [count])
    model.signal("Energy", [bins], [energies], start_index=0, end_index=count)
    return energies, bits


def add_filter_bank(model: Writer, energies: int, bits: int) -> int:
    """The amplitude under each triangle. Their corners are evenly spaced in mels."""
    low, high = np.log1p(np.array(HERTZ) / 700)
    mels = np.log1p(np.fft.rfftfreq(FFT_LENGTH, 1 / RATE) / 700)
    position = (mels - low) / (high - low) * (CHANNELS + 1)
    corners = np.searchsorted(position, np.arange(CHANNELS + 2)).astype(np.int16)
    tables = {
        "falling": fixed(1 - position % 1),
        "rising": fixed(position % 1),
        "first_bins": corners[:-1],
        "first_weights": corners[:-1],
        "widths": np.diff(corners),
    }
    constants = [model.constant(name, values) for name, values in tables.items()]
    sums = model.tensor("sums", "uint64", [CHANNELS])
    model.signal("FilterBank", [energies, *constants], [sums], num_channels=CHANNELS)
    amplitudes = model.tensor("amplitudes", "uint32", [CHANNELS])
    model.signal("FilterBankSquareRoot", [sums, bits], [amplitudes])
    return amplitudes


def add_compression(model: Writer, amplitudes: int) -> int:
    """The logarithm of each amplitude's ratio to its channel's steady noise."""
    one = 1 << SMOOTHING_BITS
    attack = one // 32
    clean = model.tensor("clean", "uint32", [CHANNELS])
    noise = model.tensor("noise", "uint32", [CHANNELS])
    model.signal(
        "FilterBankSpectralSubtraction",
        [amplitudes],
        [clean, noise],
        num_channels=CHANNELS,
        smoothing=attack,
        one_minus_smoothing=one - attack,
        alternate_smoothing=attack,
        alternate_one_minus_smoothing=one - attack,
        min_signal_remaining=one // 16,
        spectral_subtraction_bits=SMOOTHING_BITS,
        smoothing_bits=NOISE_BITS,
        clamping=False,
    )
    ratios = model.tensor("ratios", "uint32", [CHANNELS])
    gains = model.constant("gains", gain_table())
    model.signal("PCAN", [clean, noise, gains], [ratios], snr_shift=GAIN_BITS - LOST_BITS - RATIO_BITS)
    logs = model.tensor("logs", "int16", [CHANNELS])
    options = {"input_correction_bits": LOST_BITS, "output_scale": STEPS_PER_NEPER}
    model.signal("FilterBankLog", [ratios], [logs], **options)
    return logs


def gain_table() -> np.ndarray:
    """The gain at no noise and at one step, then a parabola through three points of each octave."""

    def gain(noise: float) -> float:
        return 2**GAIN_BITS / (noise / 2 ** (NOISE_BITS - LOST_BITS) + 100) ** 0.92

    table = [gain(0), gain(1)]
    for octave in range(1, 32):
        start, middle, end = (gain(factor * 2**octave) for factor in (1, 1.5, 2))
        slope = 4 * middle - 3 * start - end
        table += [start, slope, end - start - slope, 0]
    return np.rint(table[:-1]).astype(np.int16)


def fixed(weights: np.ndarray) -> np.ndarray:
    return np.rint(weights * 2**WEIGHT_BITS).astype(np.int16)
