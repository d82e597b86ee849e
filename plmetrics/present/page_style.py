"""The report's style sheet."""

STYLE = """
*{box-sizing:border-box}
html{color-scheme:light;-webkit-text-size-adjust:100%}
body{margin:0;background:#fff;color:#1c2330;font:16px/1.5 system-ui,-apple-system,"Segoe UI",Roboto,sans-serif}
main{max-width:1240px;margin:0 auto;padding:24px;overflow-wrap:anywhere}
h1{font-size:1.6rem;line-height:1.2;margin:0}
h2{font-size:1.2rem;margin:28px 0 8px}
h3{font-size:.95rem;line-height:1.3;margin:0 0 8px}
p,ul{margin:6px 0}
ul{padding-left:20px}
li{margin:3px 0}
.about,figcaption,footer{color:#566072;font-size:.875rem}
footer{margin-top:32px;padding-top:12px;border-top:1px solid #dde1e8}
.lead{margin-top:16px;padding:14px 18px;border-left:6px solid var(--ink);border-radius:6px;background:var(--wash)}
.lead h2{margin:0;font-size:1.4rem;color:var(--ink)}
.good{--ink:#17663a;--wash:#edf8f1}
.bad{--ink:#ab1f1f;--wash:#fdf0ef}
.unsure{--ink:#7d5200;--wash:#fdf6e3}
.neutral{--ink:#24507f;--wash:#eff4fa}
.table{overflow-x:auto;margin:8px 0}
table{border-collapse:collapse;font-size:.925rem;font-variant-numeric:tabular-nums}
th,td{padding:5px 24px 5px 0;border-bottom:1px solid #dde1e8;text-align:left;vertical-align:top}
th{color:#566072;font-weight:600;overflow-wrap:normal}
@media (min-width:641px){td.text{min-width:11em}td.brief{white-space:nowrap}}
.number{text-align:right}
td.number{white-space:nowrap}
.charts{display:grid;grid-template-columns:repeat(auto-fill,minmax(min(350px,100%),1fr));gap:14px;margin:14px 0}
figure{margin:0;padding:12px;min-width:0;border:1px solid #dde1e8;border-radius:6px;break-inside:avoid}
figure svg{display:block;max-width:100%;height:auto}
.chart{overflow-x:auto}
@media (min-width:800px){.broad{grid-column:span 2}}
figcaption{margin-top:6px;line-height:1.35}
@media (max-width:640px){
main{padding:16px 10px}
.lead{padding:12px}
figure{padding:10px 6px}
th,td{padding-right:10px}
.wide table,.wide tbody,.wide tr{display:block}
.wide thead{display:none}
.wide tr{padding:6px 0;border-bottom:1px solid #dde1e8}
.wide td{display:flex;justify-content:space-between;gap:16px;padding:0;border:0}
.wide td::before{content:attr(data-name);color:#566072;flex:none}
.wide td:first-child{font-weight:600}
.wide td:first-child::before{content:none}
}
"""
