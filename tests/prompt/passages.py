"""Model-written chat in the seven languages."""

PASSAGES = {
    "en": [
        "I keep getting stopped out just before the market turns. This morning price pushed under"
        " yesterday's low, sellers hit the bid hard, and then it snapped back. What should I have"
        " noticed on the footprint, and does the options positioning explain any of it?",
        "**That looks like absorption.** Aggressive sellers traded heavy volume at the lows, yet"
        " price stopped falling, so passive buyers were taking the other side.\n\n- Delta was"
        " strongly negative while the candle closed near its high.\n- Spot is above zero gamma,"
        " where dealers tend to hedge against the move.\n- The gamma data is 40 minutes old and"
        " marked stale, so treat those levels with care.",
        "Chipmakers rallied on Tuesday after upbeat guidance, while Treasury yields slipped as"
        " investors awaited inflation figures. Analysts cautioned that thin holiday liquidity"
        " could exaggerate swings in equity futures.",
    ],
    "fr": [
        "Je me fais sortir juste avant chaque retournement. Ce matin, le prix est passé sous le"
        " plus bas d'hier, puis il est remonté d'un coup. Qu'aurais-je dû repérer sur le carnet ?",
        "Cela ressemble à une absorption : les vendeurs agressifs ont échangé de gros volumes à"
        " 5 321,40 sans faire baisser le cours. Les données d'options sont périmées, méfiez-vous.",
    ],
    "es": [
        "Siempre me salta el stop justo antes del giro. Esta mañana el precio perforó el mínimo de"
        " ayer y rebotó de golpe. ¿Qué debería haber visto en el gráfico de huella?",
        "Parece absorción: los vendedores agresivos negociaron muchísimo volumen sin lograr que el"
        " precio cayera. Los datos de opciones están desactualizados, así que úsalos con cautela.",
    ],
    "it": [
        "Vengo sempre buttato fuori poco prima dell'inversione. Stamattina il prezzo è sceso sotto"
        " il minimo di ieri e poi è schizzato in su. Che cosa avrei dovuto scorgere sul grafico?",
        "Sembra un assorbimento: gli scambi dei venditori aggressivi sono stati massicci, eppure la"
        " quotazione ha smesso di scendere. I dati sulle opzioni sono vecchi, perciò sii prudente.",
    ],
    "zh-Hans": [
        "我总是在行情反转之前被止损出局。今天早盘价格跌破昨日低点，卖盘汹涌，随后却迅速反弹。"
        "我应该从足迹图上看出什么？期权持仓能解释这种走势吗？",
        "这看起来像是吸筹：主动卖方在低位大量成交，价格却不再下跌，说明被动买盘承接了抛压。"
        "现货高于零伽马位，做市商倾向于逆势对冲。期权数据已经陈旧，请谨慎参考。",
    ],
    "ru": [
        "Меня постоянно выбивает по стопу прямо перед разворотом. Утром цена ушла ниже вчерашнего"
        " минимума и резко вернулась. Что я должен был заметить на футпринте?",
        "Похоже на поглощение: агрессивные продавцы прошли большим объёмом, но цена перестала"
        " падать. Данные по опционам устарели, поэтому относитесь к уровням осторожно.",
    ],
    "ar": [
        "يُضرب أمر وقف الخسارة لديّ دائمًا قبل الانعكاس مباشرة. هذا الصباح هبط السعر تحت قاع الأمس"
        " ثم ارتد بسرعة. ما الذي كان ينبغي أن ألاحظه في المخطط؟",
        "يبدو ذلك امتصاصًا: نفّذ البائعون أحجامًا ضخمة عند ٥٬٣٢١٫٤٠ لكن السعر توقف عن الهبوط."
        " بيانات الخيارات قديمة، فتعامل مع هذه المستويات بحذر.",
    ],
}
