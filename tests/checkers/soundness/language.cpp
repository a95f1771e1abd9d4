// A program is a chain of lines. Each reads {x}, the line before, whose last two axes are {m} and {n} long, and perhaps
// {y}, an earlier line or a new tensor. A family says which forms the lines take, and what a new tensor is.
#include "tests/checkers/soundness/language.h"

namespace tpcheck::test {
namespace {

Words frames() {
  return {
      {"program",
       "{2#|{say math ieee}}{22#|2#{say allow tanh.approx}|{say allow {2#ex2|tanh}.approx.{f16|bf16}}}{15#|{say record "
       "half}}{family}"
       "{say {source t0; {shape}}}{keep t0}{lines}output y : {stored} = {ending}\n"},
      {"family",
       "{20#{formulas}|14#{vectors}|22#{matrices}|4#{batches}|7#{attending}|11#{blocks}|2#{superblocks}|"
       "8#{integers}|12#{recurrences}|2#{large}}"},
      {"line", "{say {14#t${rounding}|output t$ : {stored}} = {form}}{keep t$}"},
      {"shape", "[{lead}{n}]"},
      {"lead", "{m}, "},
      {"m", "{R}"},
      {"n", "{N}"},
      {"source", "{real @1; @2}"},
      {"y", "{4#{earlier}|3#{new source; {shape}}|{new source; [{n}]}|{new source; }}"},
      {"ending", "{8#{x}|{reduction}({x}{adding})|{reduction}({x}, axis = None{adding})|{amax|amin}({x})}"},

      {"formulas",
       "{let form; {elementwise}}{let ending; {x}}{let y; {3#{earlier}|2#{new source; {shape}}}}"
       "{{let shape; }|3#{set shape; [{64|64|7}]}}"},
      {"vectors",
       "{let lead; }{let form; {2#{elementwise}|4#{row}|2#{dot}|{along_row}}}{let ending; "
       "{3#{x}|{reduction}({x}{adding})}}"
       "{15#|{let length; {= 1025|= 4097|in 1..4200|= 2048}}}"},
      {"matrices", "{let form; {4#{elementwise}|3#{row}|2#{column}|4#{product}|{along_row}|{layout}}}"},
      {"batches",
       "{let lead; 2, {m}, }{let length; {short}}{let form; {{elementwise}|{row}|{column}|{product}|{heads}}}"},
      {"attending",
       "{let length; {= 2|= 4|= 8|= 16|= 32|= 64|in 2..18 step 2}}"
       "{let width; {5#{short}|{= 32|= 65|= 130|in 1..200}}}{let height; {= 1|= 2|2#= 4|in 1..5|= 17}}"
       "{let form; {{elementwise}|4#{attention}|2#{rope}|{norm}}}"},
      {"large",
       "{let length; {= 8|= 24|= 64|= 132}}{let ending; {x}}"
       "{{let height; {= 24|= 33|in 1..40}}{let width; {= 24|= 33}}|{let height; = 1}{let width; = 128}|"
       "{let height; = 112}{let width; = 128}{let length; {= 8|= 24}}}"
       "{let form; {product}{let form; {{row}|{column}|{arithmetic}}}}"},
      {"blocks",
       "{let length; {4#= 32|2#= 64|= 96|in 32..256 step 32}}{let width; = 32}"
       "{let height; {3#= 1|2#= 2|in 1..3|= 9}}{quantizing}"},
      {"superblocks",
       "{let length; {3#= 256|in 256..512 step 256}}{let height; {3#= 1|= 2}}{quantizing}"
       "{let block; {q8_k|nvfp4|q8_0}}{let form; {{elementwise}|{norm}|3#{touch} + {y}}}"
       "{let weights; {q2_k|q3_k|q4_k|q5_k|q6_k|q8_k|iq4_xs|nvfp4|tq1_0|tq2_0|iq2_xxs|iq3_s|iq1_s}}"
       "{let ending; matmul({touch}, transpose({new encoded; [{1|3}, {n}]}))}{let stored; {f32|bf16}}"},
      {"quantizing",
       "{let form; {{elementwise}|{norm}|2#{touch}|5#{encoded_product}|{encoded_state}}}"
       "{let source; {5#{real @1; @2}|{encoded @1; @2}}}{let y; {{earlier}|{new source; {shape}}}}"
       "{let rounding; {6#|2# : bf16| : {block}}}{let stored; {4#f32|2#bf16|{block}}}{let ending; {x}}"},
      {"integers",
       "{let source; {whole @1; @2}}{let form; {integer_form}}{let ending; {x}}{let length; {3#{short}|= 300}}"
       "{let rounding; {4#| : {integer}| : {i8|u8|i16}(sat)}}{let stored; {4#i32|i64|{integer}|i8(sat)}}"},
      {"recurrences",
       "{let height; {= 1|= 2|= 3}}{let length; {= 1|= 2|= 4|= 8|in 1..5|= 32}}{let ending; {x}}"
       "{let form; {5#{decay}|2#{scan}|2#{delta}|{memory}|3#{elementwise}|{norm}}}"},
  };
}

// Lengths lie on both sides of those of vectors, warps, instructions and tiles.
Words sizes() {
  return {
      {"R", "{once R; dim R {height}}R"},
      {"N", "{once N; dim N {length}}N"},
      {"K", "{once K; dim K {width}}K"},
      {"height", "{2#= 1|2#= 2|2#= 3|= 4|in 1..5|= 8|= 9|in 1..17}"},
      {"width", "{2#= 1|2#= 2|= 3|= 8|= 9|in 1..5|= 17}"},
      {"short", "{= 1|2#= 2|2#= 3|= 4|= 5|= 8|= 9|= 16|= 17|in 1..9|in <:2, 5, 33:>}"},
      {"length", "{8#{short}|= 31|= 32|= 33|= 48|= 64|= 65|in 1..70|in 4..100 step 4|{= 128|= 129|= 257|in 1..600}}"},
      {"steps", "{once steps; steps {1|2|3|3#6|3#12|2#40|{64|150|600}}}"},
  };
}

Words tensors() {
  return {
      {"float", "{6#f32|4#bf16|3#f16|tf32|f64|e4m3|e5m2}"},
      {"integer", "{2#i8|u8|i16|2#i32|i64}"},
      {"block", "{q8_0|q8_1|q4_0|q4_1|q5_0|q5_1|mxfp4}"},
      {"weights", "{4#{block}|iq4_nl}"},
      {"coarse",
       "{5#bf16|3#f16|tf32|e4m3(sat)|e5m2|e4m3|{bf16|f16|tf32|f32|e5m2}({rz|sr})|{f16(sat)|e5m2(sat)|e4m3(rz, sat)}}"},
      {"rounding", "{12#|7# : {coarse}| : {f32|f64|i32|i8(sat)|i16(rz)|u8(sr, sat)}}"},
      {"stored", "{8#f32|6#{coarse}|f64}"},
      {"adding",
       "{3#|, order = sequential|, order = pairwise}"
       "{7#|2#, acc = {3#bf16|2#f16|2#f64|tf32|f32(rz)|bf16(rz)|bf16(sr)|f16(sat)|e5m2}|{coarser}}"},
      {"coarser",
       "{, products = {2#f16|2#bf16|bf16(rz)|f16(sr)}|, partials = {2#f16|2#bf16|bf16(sr)}|, products = f16, partials "
       "= bf16}"},

      {"splitting", ", partials = {2#bf16|2#bf16(sr)|f16|bf16(rz)|f16(sat)|e5m2}{3#|, order = sequential}"},

      {"size", "{3#1|3|0.7|1.3|2|8|20|0.011|5.9|100|0.25|7.99|448}"},
      {"above_zero", "[{0.5|0.001|0.3|1}, {1|3|1.7|100}]"},
      {"narrow", "{[1, 1.01]|[1.5, 1.5]|[1.9, 2.1]|[-3.02, -3]|[0.99, 1]|[7, 9]|[96, 101.5]|[-0.5, -0.4]|[1.75, 2]}"},
      {"range", "{2#[-1, 1]|4#[-{size}, {size}]|2#[0, {size}]|[-{size}, 0]|2#{above_zero}|3#{narrow}}"},
      {"extreme",
       "{[-1e-38, 1e-37]|[0, 1e-40]|[1e-20, 3e-19]|[-1e19, 1.5e19]|[1e30, 3e38]|[-3e38, 3e38]|[-inf, 0]|[0, inf]|"
       "[-inf, inf]|[-inf, 5]|[-104, -80]|[80, 89]|[-70000, 65520]|[9000, 12000]|[-1e-5, 6e-5]|[-1e6, 1e7]|[-{N}, 2 * "
       "{N}]|[0, 1 / {N}]}"},
      {"given", "{8#input @1 in @2|param @1 in @2|2#param @1 in @2 = {normal(0, 1)|normal(2, 9)|normal(1, 0.1)}}"},
      {"real",
       "{16#{given @1 : {float}@2; {range}}|2#{given @1 : {2#f32|bf16|f64}@2; {extreme}}|{whole @1; @2}|{structured "
       "@1; @2}|"
       "{input @1 : {f16|e4m3|e5m2}@2|param @1 : {float}@2 = {0.1|-3|zeros|2#uniform(-1, 2)}}}"},
      {"structured",
       "input @1r : f32@2 in {[-2, 2]|[0, 1]|[-300, 5]}\ngiven @1 : {f32|bf16|f16(rz)|e4m3(sat)|i32} = "
       "{@1r / 3|@1r * @1r|tanh(@1r)|where(@1r < 0, -1, exp(@1r))}"},
      {"positive", "{given @1 : {float}@2; {above_zero}}"},
      {"fraction", "{given @1 : {f32|bf16}@2; {[0.5, 0.9]|[0, 1]|[0.9, 0.99]|[0.25, 0.25]|[0, 0.5]}}"},
      {"half", "{given @1 : {low}@2; {range}}"},
      {"encoded", "{input|param} @1 : {weights}@2 in {[-1, 1]|[-20, 7]|[-0.01, 0.02]|[-0.25, 0.25]|[-3, 900]}"},
      {"byte", "{input|param} @1 : {i8|u8}@2{| in [0, 3]| in [0, 100]}"},
      {"whole",
       "{3#{byte @1; @2}|3#{given @1 : {i16|i32|i64}@2; {[-7, 9]|[1, 100]|[-30000, 200]}}|input @1 : bool@2|"
       "input @1 : {i32|i64}@2{| in [-50000, 50000]| in [16777000, 16778000]}}"},
      {"mask", "input @1 : {2#bool@2|f32@2 in {[-inf, 0]|[-3, 2]|[-10000, 0]}}"},
      {"index", "input @1 : {i32|i64|u8}@2 in [0, {n} - 1]"},
      {"position", "input @1 : i32@2 in [0, {3|100|5000|130000}]"},
  };
}

Words formulas() {
  return {
      {"c", "{2|0.1|0.3|3|0.5|1.5|-0.7|1e-3|255|1}"},
      {"p", "{4#(abs({x}) + {0.5|1|0.01|1e-6})|({x} * {x} + {1|0.1})|max({x}, {0.3|2})|exp({x})|2#{x}}"},
      {"compare", "{<|<=|>|>=|==|!=}"},
      {"elementwise", "{5#{arithmetic}|5#{function}|2#{choice}|2#{idiom}|{cancelling}}"},
      {"arithmetic",
       "{2#{x} + {y}|2#{x} - {y}|3#{x} * {y}|{x} {+|-|*|/} {c}|{c} {-|*} {x}|{x} * {y} {+|-} {y}|{y} / {p}|{c} / {p}|"
       "{x} / {new positive; {shape}}|{x} {*|-|+} {x}|{x} ^ {2|2|3|4}|{p} ^ {1.3|0.5|-1|-2|-0.7}|"
       "{new positive; {shape}} ^ {x}|-{x}|{coarse_of {x}}}"},
      {"coarse_of", "{bf16(@1)|f16(@1)|e4m3(@1, sat)|tf32(@1, rz)}"},
      {"function",
       "{11#{exp|tanh|erf|sin|cos|sigmoid|silu|softplus|gelu|abs}({x})|gelu({x}, approximate = tanh)|"
       "5#{sqrt|rsqrt|log|log2}({p})|exp(-abs({x}))|{round|floor|ceil}({x}{| * {c}})}"},
      {"choice",
       "{2#{max|min}({x}, {{y}|{c}|0})|clamp({x}, -0.5, {1|3.3})|2#where({x} {compare} {{c}|0|{y}}, {x}, {{y}|{c}|0.01 "
       "* {x}})|"
       "where({x} < {y} {and|or} not {y} > {c}, {y}, {x})|({x} {compare} {y}) * {y}|where({new mask; {shape}} == 0, "
       "-inf, {x})}"},
      // Errors cancel only where both sides are certain to have the same.
      {"cancelling",
       "{set side; {{x} * 0.1|{x} / 3|bf16({x})|bf16({x}, sr)|exp({x})|{x} * {x}|sqrt(abs({x}))|{x} + 0.3}}"
       "({side}) {3#-|/|*} {3#({side})|{x}|f16({side})}"},
      {"idiom",
       "{exp({x}) - 1|1 - exp({x})|log(1 + {p})|1 / (1 + exp(-{x}))|{x} * sigmoid({1|1.702} * {x})|{x} / (1 + "
       "abs({x}))|"
       "({x} + {y}) - {x}|sqrt({x} * {x} + {y} ^ 2)|(({c} * {x} + {c}) * {x} + {c}) * {x}|({x} - 1) * ({x} + 1)|"
       "round({x} * 16) / 16|{x} - floor({x})|sqrt({p} + 1) - sqrt({p})}"},
  };
}

Words rows() {
  return {
      {"reduction", "{3#sum|2#mean|logsumexp}"},
      {"eps", "eps = {1e-5|1e-3|0.1|1e-12|2}"},
      {"reduced", "{4#{reduction}({x}, keepdims = true@1{adding})|{amax|amin}({x}, keepdims = true@1)}"},
      {"norm",
       "{2#{softmax|log_softmax}({x}{adding}{7#|, empty = any})|3#{rmsnorm|layernorm|l2norm}({x}, {eps}{adding})}"},
      {"row", "{6#{norm}|2#{reduced }{set n; 1}|2#{earlier} {+|-|*} {reduced }|cumsum({x}{adding})|2#{spelled_out}}"},
      {"column",
       "{2#{reduced , axis = -2}{set m; 1}|2#{earlier} {+|-} {reduced , axis = -2}|"
       "{cumsum|softmax|log_softmax}({x}, axis = -2{adding})|{x} - amax({like_x}, axis = -2, keepdims = true)|"
       "sum({norm} * {y}, axis = {-1|-2}, keepdims = true) + {earlier}}"},
      // The prover knows some of these by their form, so {like_x} makes near misses of them.
      {"like_x", "{5#{x}|{earlier}|{x}[..., ::-1]|(0.5 * {x})|bf16({x})}"},
      {"spelled_out",
       "{2#{say e$ = exp({x} - {3#amax|amin}({like_x}, keepdims = true))}e$ / sum(e$, keepdims = true)|"
       "2#{x} * rsqrt({mean|sum}({like_x} {* {x}|^ 2}, keepdims = true) + 1e-3)|"
       "{x} / ({amax|mean|sum}(abs({like_x}), keepdims = true) + 1e-3)|"
       "{x} / (sqrt(sum({x} * {x}, axis = {-1))[..., None]|-2))[..., None, :]} + 0.01)|"
       "{x} / sqrt(sum({x} * {like_x}, keepdims = true) + 0.01)|{x} - logsumexp({like_x}, keepdims = true)|"
       "{say d$ = {x} - mean({like_x}, keepdims = true)}d$ / sqrt(mean(d$ ^ 2, keepdims = true) + 0.01)|"
       "{say d$ = {x} - mean({x}, keepdims = true)}({x} - mean({x}, keepdims = true)) * "
       "rsqrt(mean(d$ * d$, keepdims = true) + 1e-3)|"
       "{say d$ = amax(abs({like_x}), keepdims = true) / 448 + 1e-6}e4m3({x} / d$, sat) * d$|"
       "{norm} * {new source; [{n}]}{| + {y}}|{x} / {n}|{x} * iota({n})}"},
      {"dot",
       "{sum({x} * {y}, keepdims = true{adding})|matmul({x}, {new source; {shape}}{adding})[None]|"
       "{sum|mean}({x} * {y}, keepdims = true{splitting})|mean(({x} - {y}) ^ 2, keepdims = true)}{2#| + {new source; "
       "[1]}}{set n; 1}"},
      {"along_row",
       "{{x}[..., ::-1]|concat([{x}, {earlier}]){set n; (2 * {n})}|repeat({x}, 3){set n; (3 * {n})}|"
       "gather({x}, {new index; [3]}, axis = -1){set n; 3}|topk({x}, 1{2#|, indices = true}){set n; 1}|"
       "topk(concat([{x}, {earlier}]), 2){set n; 2}|{x}[..., :1]{set n; 1}|route(repeat({x}, 2), 2)[0]{set n; 2}}"},
      {"layout",
       "{transpose({x}){set swapped; {m}}{set m; {n}}{set n; {swapped}}|reshape({x}, [1, -1]){set n; ({m} * {n})}{set "
       "m; 1}|"
       "{x}[::-1]|concat([{x}, {earlier}], axis = 0){set m; (2 * {m})}|{x}[-1][None]{set m; 1}}"},
  };
}

// Between them, these reach each kernel for a product.
Words products() {
  return {
      // Rounding an operand would drown the errors of the tensor cores, so most often it is a new one.
      {"halved", "{{low}({x})|2#{new half; {shape}}}"},
      {"matrix", "{{new @1; [{n}, {K}]}|transpose({new @1; [{K}, {n}]})}"},
      {"product",
       "{4#matmul({x}, {matrix source}{adding})|"
       "{set low; bf16}matmul({halved}, {matrix half}{splitting})|"
       "4#{set low; {bf16|f16|tf32}}matmul({halved}, {matrix half}{4#|{adding}})|"
       "2#matmul({{norm}|bf16({norm})|{norm} * {y}|softmax({x}, axis = -2)}, {matrix source})|"
       "matmul({norm}, transpose({l2norm|rmsnorm}({new source; [{K}, {n}]}, {eps})))|"
       "matmul(i8({x}, sat), {matrix byte}{|, acc = i32})|"
       "matmul({fp8 {x}}, transpose({fp8 {new real; [{K}, {n}]}}){|{in_fp8_unit}})|"
       "{set low; {e4m3|e5m2}}matmul({new half; {shape}}{| * {new positive; }}, {new half; [{n}, {K}]}{in_fp8_unit})|"
       "matmul({x}, {new source; [{n}]}{adding})[..., None] * {new source; [{K}]}|"
       "matmul(matmul({x}, transpose({earlier}){adding}), {new source; [{m}, {K}]})}"
       "{3#| {+|-} {new source; [{K}]}}{set n; {K}}"},
      {"in_fp8_unit", ", acc = tensor_core{|, chunk = {32|128}}"},
      {"fp8", "quant(@1, {e4m3|e5m2}, scale = {row|tensor|32|[4, 32]})"},
      {"input_codes", "{say input q$ : {q8_0|q8_1}{shape} in {[-1, 1]|[-20, 7]}}q$"},
      {"encoding", "{3#|, words = 2|2#, q8_1|2#, {block}}"},
      {"touch", "{4#quant({x}{encoding})|{fp8 {x}}}"},
      {"encoded_product",
       "{6#matmul({3#{touch}|{x}|{input_codes}}, transpose({new encoded; [{K}, {n}]}{5#|[::-1]}){5#|{adding}}){set n; "
       "{K}}|"
       "matmul({touch}, {new encoded; [{n}, {K}]}){set n; {K}}|"
       "matmul({touch}, transpose(quant({new real; [{K}, {n}]}{encoding}))){set n; {K}}|"
       "matmul({fp8 {x}}, transpose({fp8 {new real; [{K}, {n}]}})){set n; {K}}|"
       "matmul(quant({norm}), transpose({new encoded; [{K}, {n}]})){set n; {K}}|"
       "2#{earlier} + sum({touch} * {new encoded; [{n}]}, keepdims = true)|"
       "2#{earlier} + matmul({touch}, transpose({new encoded; [1, {n}]}))|"
       "attention({x}, quant({earlier}{encoding}), {{touch}|{new encoded; {shape}}})}"},
      {"integer_form",
       "{4#{x} {+|-|*} {{y}|3|-100}|2#{x} {//|%} {3|-7|256|(abs({y}) + 1)}|{-|not }{x}|abs({x})|{x} ^ 2|"
       "{max|min}({x}, {y})|where({x} {compare} {y}, {x}, {y})|{x} + iota({n})|{along_row}|"
       "2#sum({x}, keepdims = true{integer_acc}){set n; 1}|cumsum({x}{integer_acc})|"
       "2#matmul({x}, {matrix whole}{integer_acc}){set n; {K}}}"},
      {"integer_acc", "{3#, acc = i32|, acc = {i64|i16|i16(sat)}}"},
  };
}

Words attention() {
  return {
      {"attention_options",
       "{2#|, causal = true}{3#|, scale = {1|0.1|-0.5}}{2#|, probs = "
       "{bf16|f16|e4m3}}{7#|2#{adding}|{coarser}|{in_fp8_unit}}{7#|, empty = any}"},
      {"keys", "{new @1; [{K}, {n}]}"},
      {"attention",
       "{3#attention({x}, {keys source}, {keys source}|"
       "4#{set low; {bf16|f16}}attention({halved}, {keys half}, {keys half}|"
       "attention({x}, {fp8 {keys real}}, {keys source}}{3#|, mask = {{new mask; [{m}, {K}]}|iota({K}) % 3 > 0}}"
       "{attention_options})"},
      {"heads", "attention({x}, {{earlier}, {earlier}|{earlier}[:1], {earlier}[1:]}{attention_options})"},
      {"rope", "rope({x}, {iota({m})|{new position; [{m}]}}{|, base = {10|500000}}{|, interleaved = true})"},
  };
}

Words states() {
  return {
      {"state",
       "{steps}{say state s$ : {6#f32|6#bf16|2#f16|bf16(sr)|bf16(rz)|{f64|e4m3(sat)|e5m2|i32|i8(sat)}}@1 {3#= zeros|in "
       "{[-1, 1]|[0, 20]|[-7, -3]}|= {0.3|uniform(-1, 1)}}}"},
      {"rate", "{0.5|0.9|0.99|0.25|-0.6|1|1.1}"},
      {"decay", "{state {shape}}{say h${5#| : {coarse}} = {4#{affine}|{not_affine}}}{say next s$ = h$}{s$|h$}"},
      {"affine",
       "{3#{rate} * s$ {+|-} {|0.01 * }{x}|s$ + {0.1|0.5|1.5} * ({x} - s$)|{new fraction; {shape}} * s$ + {x}|s$ + {x}|"
       "2#{set g; {sigmoid({x})|{new fraction; {shape}}|{new fraction; [{n}]}}}{g} * s$ + ({1|1.1} - {g}{3#|[..., "
       "::-1]}) * {y}|"
       "{set g; {new positive; {shape}}}exp(-{g}) * s$ + {g} * {x}|(s$ + {x}) / {2|-3|{new positive; {shape}}}|"
       "where({y} > {c}, {x}, {rate} * s$)|{coarse_of {rate} * s$} + {x}|s$ - {0.5|{new fraction; {shape}}} * s$ + "
       "{c}}"},
      {"not_affine",
       "{tanh({rate} * s$ + {x})|max({rate} * s$, {x})|sigmoid(s$) * s$ + {x}|{rate} * s$[..., ::-1] + {x}|"
       "where(s$ > {x}, 0.5 * s$, {x})|0.5 * mean(s$, keepdims = true) + {x}|matmul(s$, {new real; [{n}, {n}]} / 8) + "
       "{x}}"},
      {"scan",
       "{state [{n}, 2]}{say o$, h$ = ssm_scan(s$, {x}[0], {new fraction; [{n}]}, -{new positive; [{n}, 2]}, "
       "{new source; [2]}, {new source; [2]})}{say next s$ = h$}o$[None]{set m; 1}"},
      {"key",
       "{6#l2norm({new source; [{m}, {depth}]}, {eps})|{new fraction; [{m}, {depth}]} * 0.5|"
       "{1.3 * l2norm|rmsnorm|0.5 * layernorm}({new source; [{m}, {depth}]}, {eps})|"
       "bf16(l2norm({new source; [{m}, {depth}]}, {eps}))}"},
      {"gate", "{3#{new fraction; [{m}]}|sigmoid({new source; [{m}]})|0.9|0.5|1|1.9 * {new fraction; [{m}]}}"},
      {"delta",
       "{set depth; {2|1|4|8}}{state [{m}, {n}, {depth}]}{say k$ = {key}}"
       "{3#{say o$, h$ = delta_rule(s$, {key}, k$, {x}, {gate}, {gate})}|{spelled_out_delta}}{say next s$ = h$}o$"},
      {"spelled_out_delta",
       "{say d$ = {rate} * s$}{say c$ = {gate} * transpose({x} {3#-|+} sum({3#d$|s$} * k$[:, None]))}"
       "{say h$ = d$ + transpose(c$)[..., None] * {3#k$|({key})}[:, None]}{say o$ = sum(h$ * ({key})[:, None])}"},
      {"memory",
       "{{state {shape}}{say next s$ = {x}}s$ - {x}|"
       "{state [3, {n}]}{say next s$ = concat([s$[1:], {x}[:1]], axis = 0)}{x} + sum(s$, axis = 0)|"
       "{state [3, {n}]}{say state slot$ : i32 = 0}{say o$, h$, n$ = conv_ring(s$, slot$, {x}[0], {new source; [3, "
       "{n}]})}"
       "{say next s$ = h$}{say next slot$ = n$}o$[None]{set m; 1}}"},
      {"encoded_state",
       "{once steps; steps 4}{say state s$ : {block}{shape} = zeros}{say next s$ = {0.5 * s$ + |}{x}}s$"},
  };
}

}  // namespace

const Words& language() {
  static const Words words = [] {
    Words all;
    for (Words part : {frames(), sizes(), tensors(), formulas(), rows(), products(), attention(), states()})
      all.merge(part);
    return all;
  }();
  return words;
}

}  // namespace tpcheck::test
