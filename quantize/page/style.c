#include "quantize/page/figures.h"

/* The heat map's shades, s1 to s6, move steadily away from the background in lightness, so their order
 * doesn't depend on seeing colour. */
static const char *const rules[] = {
    ":root{color-scheme:light dark;--paper:#fff;--ink:#1b1f24;--faint:#59626d;--rule:#d9dde2;--panel:#f4f6f8;"
    "--blue:#1467b3;--orange:#b85c00;--red:#b3202c;"
    "--s1:#fdf5d0;--s2:#f8d98a;--s3:#f0a856;--s4:#c4531f;--s5:#8f2a2c;--s6:#4d1430}",
    "@media (prefers-color-scheme:dark){:root{--paper:#14171b;--ink:#e8ebef;--faint:#a0a9b4;--rule:#363d46;"
    "--panel:#1e2329;--blue:#6cb4f5;--orange:#f2b04e;--red:#ff7b7b;"
    "--s1:#2c2142;--s2:#5c2a5c;--s3:#9a3d54;--s4:#e07b45;--s5:#f4b552;--s6:#fbeea0}}",
    "*{box-sizing:border-box}",
    "body{margin:0 auto;padding:24px 16px;max-width:1080px;background:var(--paper);color:var(--ink);"
    "font:15px/1.5 system-ui,sans-serif;overflow-wrap:anywhere}",
    "h1{font-size:22px;line-height:1.25;margin:0 0 16px}h2{font-size:17px;margin:28px 0 6px}",
    "p{margin:8px 0;color:var(--faint);font-size:14px}",
    "pre{margin:8px 0;padding:8px 12px;background:var(--paper);border-radius:4px;font-size:13px;"
    "white-space:pre-wrap}",
    ".good{--tone:var(--blue)}.unknown{--tone:var(--faint)}.caution{--tone:var(--orange)}.bad{--tone:var(--"
    "red)}",
    ".verdict{padding:14px 18px;background:var(--panel);border-left:6px solid var(--tone);border-radius:4px}",
    ".verdict h2{margin:0;font-size:26px;line-height:1.25;color:var(--tone)}",
    ".verdict p{color:var(--ink);font-size:15px}.verdict p:last-child{color:var(--faint);font-size:13px}",
    ".columns{display:grid;grid-template-columns:minmax(0,1fr) minmax(0,1fr);gap:0 40px}",
    ".scroll{overflow-x:auto;margin:8px 0}",
    "table{width:100%;border-collapse:collapse;font-size:14px;font-variant-numeric:tabular-nums}",
    "th,td{padding:4px 6px;text-align:left;border-bottom:1px solid var(--rule);overflow-wrap:normal}",
    "th{color:var(--faint);font-size:13px;font-weight:600;vertical-align:bottom}",
    ".r,.o{text-align:right}td.r,td.o{white-space:nowrap}td.n{overflow-wrap:anywhere;min-width:6em}",
    ".bar{width:42%}.bar i{display:block;height:12px;min-width:1px;background:var(--blue);border-radius:2px}",
    ".heat th,.heat td{padding:1px 3px;border:1px solid var(--paper);text-align:center;font-size:12px}",
    ".heat td{min-width:34px}",
    ".s0{background:var(--panel)}.s1{background:var(--s1)}.s2{background:var(--s2)}.s3{background:var(--s3)}",
    ".s4{background:var(--s4)}.s5{background:var(--s5)}.s6{background:var(--s6)}.s4,.s5,.s6{color:var(--"
    "paper)}",
    ".heat,.legend,.bar{print-color-adjust:exact}",
    ".legend{display:flex;gap:1px;font-size:12px;color:var(--faint)}.legend span{flex:1}"
    ".legend i{display:block;height:12px}",
    "svg{display:block;width:100%;max-width:560px;margin:10px 0}",
    "svg text{font-size:11px;fill:var(--faint)}svg .label{fill:var(--ink)}",
    "svg path,svg polyline{fill:none;stroke-linejoin:round}.grid{stroke:var(--rule)}",
    ".leader{stroke:var(--faint);stroke-dasharray:1 2}circle{fill:var(--blue);stroke:var(--paper)}",
    ".accumulated{stroke:var(--blue);stroke-width:2}.own{stroke:var(--orange);stroke-width:2;stroke-"
    "dasharray:4 2}",
    "summary{cursor:pointer;padding:8px 0;font-size:14px}",
    ".model{border-top:1px solid var(--rule)}.model[open]{padding-bottom:24px}.model>summary{font-size:16px}"
    ".model>summary b{color:var(--tone)}",
    "@media "
    "(max-width:760px){.columns{display:block}.o,.t{display:none}table{font-size:13px}"
    "th,td{padding:4px}th.r{width:1%}svg text{font-size:12px}}",
};

void qq_put_style(FILE *out) {
    for (size_t i = 0; i < QF_COUNT(rules); i++) fprintf(out, "%s\n", rules[i]);
}
