"""Figures that the paper states in its text (arXiv 2607.13801), in percent, as LLaMA3-8B / Qwen3-8B.

They come from other rows, other feature lists and far larger models, so they are context and no contest.
"""

PUBLISHED: dict[str, dict[str, str]] = {
    "cic2018": {
        "headline": "At ε=0.05: 69.4 / 55.0.",
        "clean": "CA(0.05): 76 / 68 noise-trained; 20.6 clean-trained (LLaMA3).",
        "isotropic": "CA(0.05): 76 against 4, with abstention 8 against 68 (LLaMA3).",
        "iso-trained": "TA-RS leads by 19 / 4 points of CA(0.05).",
        "subspace": "TA-RS leads by 26 / 30 points of CA(0.05). Matched, random leads by 6 / −13.",
        "anisotropic": "Within 2 points of TA-RS.",
        "sigma": "From σ=0.25 to 1 the median radius goes from 0.456 to 0.958, and smooth accuracy from 82 "
        "to 78 (LLaMA3).",
        "copies": "CA(0.05): 76 with 2 copies, 61 with 4 (LLaMA3).",
        "budget": "N=1,000 gains 1.2 points of CA(0.05) at most.",
        "attack": "Smoothing lowers the attack's success by 7.5 points on average.",
    },
    "hikari2021": {
        "headline": "At ε=0.05: 65.0 / 100.",
        "clean": "CA(0.05): 82 / 100 noise-trained; 33.3 / 57 clean-trained.",
        "isotropic": "CA(0.05): 82 / 100 against 33 / 98.",
        "iso-trained": "CA(0.05): 99.",
        "subspace": "TA-RS leads by 26 points of CA(0.05) (LLaMA3).",
        "anisotropic": "Within 2 points of TA-RS.",
        "budget": "N=1,000 gains 4.1 points of CA(0.05) (LLaMA3).",
        "trees": "CA(0.05): 80 for clean-trained LightGBM.",
        "attack": "Smoothing lowers the attack's success by 3.6 points on average.",
    },
    "rtiot2022": {
        "headline": "At ε=0.05: 3.0 / 3.6 with 2 copies, and 65 / 65 with 4.",
        "isotropic": "Within 1 point of TA-RS with 2 copies; 52 / 45 points behind it with 4.",
        "iso-trained": "CA(0.05): 67 / 60, against 4 / 10 for TA-RS, with 2 copies.",
        "subspace": "Random subspaces lead by 47 to 66 points of CA(0.05).",
        "anisotropic": "Within 2 points of TA-RS.",
        "copies": "CA(0.05): 4 / 10 with 2 copies, 76 / 69 with 4.",
        "budget": "N=1,000 gains 1.2 points of CA(0.05) at most.",
        "trees": "CA(0.05): 74 for clean-trained XGBoost.",
    },
}
TRANSFER = "Between CIC-IDS-2018 and HIKARI-2021: 33.3, which is chance, with no abstention (LLaMA3)."
