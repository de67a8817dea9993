#pragma once

namespace gsyn::report {

inline constexpr const char* style_sheet = R"(
:root{color-scheme:light;--ink:#18212f;--soft:#5b6677;--line:#dde2ea;--blue:#2563b0;--red:#c0392f;--amber:#a86400}
*{box-sizing:border-box}
body{margin:0 auto;max-width:1264px;padding:28px 24px 40px;background:#f4f6f9;color:var(--ink);
  font:14px/1.45 system-ui,"Segoe UI",Roboto,"Liberation Sans",sans-serif;overflow-wrap:anywhere}
h1{margin:0;font-size:26px;line-height:1.2}
h1 small{margin-left:12px;padding:3px 10px;border-radius:12px;font-size:13px;vertical-align:middle;
  background:#fdeccb;color:var(--amber)}
h1 .done{background:#dcf2e3;color:#1b6e3c}
h1 .failed{background:#fbe0dd;color:var(--red)}
dl{display:flex;flex-wrap:wrap;gap:8px 36px;margin:16px 0}
dt{font-size:12px;color:var(--soft)}
dd{margin:0;font-size:17px;font-weight:600}
nav{display:flex;flex-wrap:wrap;gap:4px 18px;margin:16px 0 12px}
a{color:var(--blue);text-decoration:none}
#findings{margin:0;padding:0;list-style:none}
#findings li{margin:6px 0;padding:9px 14px;border-left:4px solid var(--amber);border-radius:6px;background:#fff6e5}
#findings .alarm{border-color:var(--red);background:#fdeeec}
#findings .fine{border-color:#2c9556;background:#eaf7ee}
#findings b{margin-right:8px}
main{display:grid;grid-template-columns:repeat(auto-fill,minmax(min(100%,500px),1fr));gap:16px}
figure,section{display:flex;flex-direction:column;min-width:0;margin:0;padding:14px 16px;background:#fff;
  border:1px solid var(--line);border-radius:10px}
figure.network,figure.sweep,section{grid-column:1/-1}
.topic{display:flex;justify-content:space-between;gap:16px;margin:0;font-size:12px;color:var(--soft)}
.topic b{flex:none;color:var(--blue);font-size:11px;letter-spacing:.06em;text-transform:uppercase}
h2{margin:2px 0 10px;font-size:16px}
figcaption{margin-top:auto;padding-top:8px;font-size:12.5px;color:var(--soft)}
.empty{margin:auto;padding:40px 0;color:var(--soft)}
.scroll{overflow-x:auto}
svg{display:block;width:100%;font-size:11px;fill:var(--soft)}
.plot{overflow:visible}
image,.tiles{image-rendering:pixelated}
.tiles{display:block;max-width:100%;margin:0 auto}
.x,.label{text-anchor:middle}
.y{text-anchor:end;dominant-baseline:central}
.label{font-size:12px}
.grid{stroke:#edf0f4}
.axis{fill:none;stroke:#9aa4b3}
.spike{stroke:#0c1c48;stroke-width:1.6}
path.threshold{stroke:var(--ink);stroke-dasharray:4 3}
polyline{fill:none;stroke:currentColor;stroke-width:1.4;stroke-linejoin:round}
polygon{fill:currentColor;opacity:.16}
circle{fill:currentColor}
.c0{color:#2563b0}.c1{color:#e07b1a}.c2{color:#2c9556}.c3{color:#b8407f}
.c4{color:#7a5cc2}.c5{color:#159aa8}.c6{color:#8c6a3f}.c7{color:#667080}
.legend{display:flex;flex-wrap:wrap;justify-content:center;gap:0 16px;margin:4px 0 0;font-size:12px;color:var(--soft)}
.legend i{display:inline-block;width:16px;margin-right:6px;border-top:3px solid;vertical-align:middle}
.legend i.threshold{border-top:1px dashed var(--ink)}
.key{width:120px;height:10px;margin:0 6px;border:1px solid var(--line);vertical-align:-1px}
.diagram{min-width:940px;font-size:13px}
.diagram text{dominant-baseline:central}
.diagram .name{fill:var(--ink);font-weight:600}
.diagram .head{font-size:11px;letter-spacing:.06em;text-transform:uppercase}
.layer .box{fill:#f1f4f8;stroke:#b9c3d1}
.layer.spiking .box{fill:#e4eefb;stroke:#7ea6d8}
.layer.silent .box,.layer.saturated .box{fill:#fdeeec;stroke:var(--red)}
.layer.silent .state,.layer.saturated .state{fill:var(--red);font-weight:600}
.connection{color:#5f7390}
.connection.inhibitory{color:var(--red)}
.connection .name{font-weight:400}
.wire{fill:none;stroke:currentColor;stroke-width:1.5;stroke-linejoin:round}
.trunk{fill:#5f7390;stroke:#5f7390;stroke-width:1.5}
.track{fill:#edf0f4}.share{fill:var(--blue)}.time{fill:#e9a04f}
table{border-collapse:collapse;font-size:13px;font-variant-numeric:tabular-nums}
th,td{padding:4px 14px 4px 0;border-bottom:1px solid var(--line);text-align:left;vertical-align:top}
.sweep th,.sweep td,.confusion th,.confusion td{white-space:nowrap}
.confusion{margin:0 auto;font-size:12px}
.confusion th,.confusion td{padding:4px 5px;border:1px solid #fff;text-align:center}
.confusion td{min-width:36px}
.confusion th{font-weight:400;color:var(--soft);vertical-align:bottom}
.confusion th[scope=row]{text-align:right}
.confusion .turned{writing-mode:vertical-rl;transform:rotate(180deg)}
.confusion .dark{color:#fff}.confusion .none{color:#b9c3d1}
footer{margin-top:16px;font-size:12px;color:var(--soft)}
)";

}  // namespace gsyn::report
