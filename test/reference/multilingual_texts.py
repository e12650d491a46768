"""Texts on which tokenizers tend to differ."""
# ruff: noqa: RUF001

TEXTS = [
    "The sky isn't blue; it's the AIR'S doing, and they'll say we've known since 1871.",
    "Größenwahn, déjà vu, año, Zażółć gęślą jaźń, cafe\u0301 and A\u030angstro\u0308m",
    "Небо голубое, потому что свет рассеивается. Ο ουρανός είναι γαλάζιος.",
    "天空为什么是蓝色的？空が青いのはなぜですか。하늘은 왜 파란가요?",
    "لماذا السماء زرقاء؟ למה השמים כחולים? आकाश नीला क्यों है? ทำไมท้องฟ้าสีฟ้า",
    "Digits: 1234567 ١٢٣٤٥ ۱۲۳ १२३४ ๑๒๓ １２３４ ²³ ½ Ⅻ 3.14159 x1 x١ 𝟙𝟚",
    "Emoji: 😀😀 👩‍👩‍👧‍👦 🇯🇵 👍🏽 ❤️ 1️⃣ and𝒜𐍈",
    "  two spaces\tand a tab\n\n\nthree lines\r\n    indented\u00a0no break\u3000wide   ",
    "\ufeffa mark \ufeff \ufeffin it, a next line \u0085 \u0085too, and \u200b\u2028 others",
    'def f(x):\n    return {"a": x[0] ** 2, \'b\': "https://example.com/a_b?c=1"}  # $& \\n __proto__',
    " ",
    "",
]
