// Written by scripts/fit_math.py: change that, not this.

#pragma once

#include "kernels/math/extended.hpp"
#include "kernels/math/types.hpp"

namespace topos::math::detail {

/// kHalfPiRest is what the two parts of kHalfPi leave of pi / 2.
template <Floating T>
struct Constants;

template <>
struct Constants<f32> {
  static constexpr Pair<f32> kLn2{0x1.62e43p-1F, -0x1.05c61p-29F};
  static constexpr Pair<f32> kThird{0x1.555556p-2F, -0x1.555556p-27F};
  static constexpr Pair<f32> kHalfPi{0x1.921fb6p+0F, -0x1.777a5cp-25F};
  static constexpr f32 kLog2E = 0x1.715476p+0F;
  static constexpr f32 kSqrtHalf = 0x1.6a09e6p-1F;
  static constexpr f32 kTwoOverPi = 0x1.45f306p-1F;
  static constexpr f32 kHalfPiRest = -0x1.ee59dap-50F;
  static constexpr f32 kTanhSplit = 0x1.8p-1F;
  static constexpr f32 kErfSplit = 0x1p+0F;
  static constexpr f32 kErfLimit = 0x1.04p+2F;
};

template <>
struct Constants<f64> {
  static constexpr Pair<f64> kLn2{0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56};
  static constexpr Pair<f64> kThird{0x1.5555555555555p-2, 0x1.5555555555555p-56};
  static constexpr Pair<f64> kHalfPi{0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54};
  static constexpr f64 kLog2E = 0x1.71547652b82fep+0;
  static constexpr f64 kSqrtHalf = 0x1.6a09e667f3bcdp-1;
  static constexpr f64 kTwoOverPi = 0x1.45f306dc9c883p-1;
  static constexpr f64 kHalfPiRest = -0x1.f1976b7ed8fbcp-110;
  static constexpr f64 kTanhSplit = 0x1.8p-1;
  static constexpr f64 kErfSplit = 0x1p+0;
  static constexpr f64 kErfLimit = 0x1.8p+2;
};

/// The P of exp(x) = 1 + x + x^2 P(x), for |x| up to ln(2) / 2.
template <Floating T>
TOPOS_FN T exp_series(T x) {
  if constexpr (kSame<T, f32>) {
    return horner(x, 0x1.fffffcp-2F, 0x1.55549p-3F, 0x1.5558fap-5F, 0x1.123a9cp-7F,
                  0x1.6a2178p-10F);
  } else {
    return horner(x, 0x1.000000000000ap-1, 0x1.55555555554f9p-3, 0x1.55555555507f7p-5,
                  0x1.1111111127f8ap-7, 0x1.6c16c1844a0a2p-10, 0x1.a01a012965dcfp-13,
                  0x1.a01999afb4ed3p-16, 0x1.71df26cc57626p-19, 0x1.28adcd17448a9p-22,
                  0x1.ad7e1734d3b59p-26);
  }
}

/// The P of log(1 + x) = x + x^2 P(x), for 1 + x from sqrt(1/2) to sqrt(2).
template <Floating T>
TOPOS_FN T log_series(T x) {
  if constexpr (kSame<T, f32>) {
    return horner(x, -0x1.fffff8p-2F, 0x1.55555p-2F, -0x1.000426p-2F, 0x1.99a3f2p-3F,
                  -0x1.54277p-3F, 0x1.2271a8p-3F, -0x1.0f3762p-3F, 0x1.084814p-3F, -0x1.382f6p-4F);
  } else {
    return horner(
        x, -0x1.0000000000003p-1, 0x1.555555555551ep-2, -0x1.fffffffffdcb3p-3, 0x1.99999999a116ap-3,
        -0x1.55555556f1cc1p-3, 0x1.249249227ad5cp-3, -0x1.fffffef035aa8p-4, 0x1.c71c71be932a9p-4,
        -0x1.9999c9c11ff85p-4, 0x1.745d488ed0cd9p-4, -0x1.555069b3aaac7p-4, 0x1.3b0a8560070ecp-4,
        -0x1.24dc878cfabe2p-4, 0x1.11db1c2b18dedp-4, -0x1.fb713af9135d5p-5, 0x1.cf95397797196p-5,
        -0x1.d126c415070a5p-5, 0x1.0b7317b83621cp-4, -0x1.ec04c4e23532ep-5, 0x1.acd5287cd7d26p-6);
  }
}

/// The P of atanh(x) = x + x^3 / 3 + x^5 P(x^2), for |x| up to (sqrt(2) - 1) / (sqrt(2) + 1).
template <Floating T>
TOPOS_FN T atanh_series(T x) {
  if constexpr (kSame<T, f32>) {
    return horner(x, 0x1.999ap-3F, 0x1.24529ap-3F, 0x1.df9cbep-4F);
  } else {
    return horner(x, 0x1.9999999999b3p-3, 0x1.2492492457df3p-3, 0x1.c71c722d5942bp-4,
                  0x1.745ce9e7daabdp-4, 0x1.3b1eeb3bcabafp-4, 0x1.0f7ffc668503dp-4,
                  0x1.0e41fec037877p-4);
  }
}

/// The P of tanh(x) = x + x^3 P(x^2), for |x| up to 0.75.
template <Floating T>
TOPOS_FN T tanh_series(T x) {
  if constexpr (kSame<T, f32>) {
    return horner(x, -0x1.55554ap-2F, 0x1.110db8p-3F, -0x1.b97d3cp-5F, 0x1.5f785cp-6F,
                  -0x1.f5d374p-8F, 0x1.c753dcp-10F);
  } else {
    return horner(x, -0x1.555555555554ap-2, 0x1.111111111042ep-3, -0x1.ba1ba1b97c3b1p-5,
                  0x1.664f4863a333ap-6, -0x1.226e31c65e703p-7, 0x1.d6d347c5f8081p-9,
                  -0x1.7d9c7463c3204p-10, 0x1.35193eda0e95ep-11, -0x1.f2528bf56362dp-13,
                  0x1.87eb557b086cep-14, -0x1.19fbb72a31d37p-15, 0x1.3e798db829533p-17,
                  -0x1.8ebb9bd9360dep-20);
  }
}

/// The P of erf(x) = x + x P(x^2), for |x| up to kErfSplit.
template <Floating T>
TOPOS_FN T erf_series(T x) {
  if constexpr (kSame<T, f32>) {
    return horner(x, 0x1.06eba8p-3F, -0x1.81273ep-2F, 0x1.ce2cf8p-4F, -0x1.b7f90cp-6F,
                  0x1.5405bp-8F, -0x1.a3f6fap-11F, 0x1.496a28p-14F);
  } else {
    return horner(x, 0x1.06eba8214db68p-3, -0x1.812746b0379bdp-2, 0x1.ce2f21a040d15p-4,
                  -0x1.b82ce311fa928p-6, 0x1.565bccf92b0c6p-8, -0x1.c02db03dd2e37p-11,
                  0x1.f9a2baa8ae20cp-14, -0x1.f4ca4d6b652fap-17, 0x1.b97fd3bbbb2ecp-20,
                  -0x1.5c072663115fap-23, 0x1.d71b0c3c1d9p-27, -0x1.abae42f0b2a13p-31);
  }
}

/// The P of log(1 - erf(x)) = P(x - kErfSplit), for x from kErfSplit to kErfLimit.
template <Floating T>
TOPOS_FN T log_erfc_series(T x) {
  if constexpr (kSame<T, f32>) {
    return horner(x, -0x1.d97fcp+0F, -0x1.51c9a6p+1F, -0x1.afae0ep-1F, -0x1.53ba7ap-5F,
                  0x1.423816p-7F, -0x1.d244fep-10F, 0x1.6843a4p-13F);
  } else {
    return horner(x, -0x1.d97fbf27aa2a1p+0, -0x1.51c9b0006c21ap+1, -0x1.afabc11a2afddp-1,
                  -0x1.5477f099b6888p-5, 0x1.48c9d37fb80bdp-7, -0x1.033f5a120703cp-9,
                  0x1.f1b04a5169c32p-13, 0x1.b92dded127e5dp-16, -0x1.c852b4861b442p-16,
                  0x1.448481f09d2fcp-17, -0x1.1e24ee36cc6fp-19, 0x1.b7d4f66af2f36p-23,
                  0x1.f24fca84f1e94p-25, -0x1.1ed3a21917611p-25, 0x1.24b330976e04dp-27,
                  -0x1.6a9650c177437p-30, 0x1.0665244d365f8p-33, -0x1.5655ee702a243p-38);
  }
}

/// The P of sin(x) = x + x^3 P(x^2), for |x| up to 0.7893.
template <Floating T>
TOPOS_FN T sin_series(T x) {
  if constexpr (kSame<T, f32>) {
    return horner(x, -0x1.555544p-3F, 0x1.110708p-7F, -0x1.99325ep-13F);
  } else {
    return horner(x, -0x1.5555555555548p-3, 0x1.111111110f684p-7, -0x1.a01a019bd2f89p-13,
                  0x1.71de35416c057p-19, -0x1.ae5e3bace4561p-26, 0x1.5d86a44c7b62fp-33);
  }
}

/// The P of cos(x) = 1 + x^2 P(x^2), for |x| up to 0.7893.
template <Floating T>
TOPOS_FN T cos_series(T x) {
  if constexpr (kSame<T, f32>) {
    return horner(x, -0x1p-1F, 0x1.55553cp-5F, -0x1.6c07a4p-10F, 0x1.99046ep-16F);
  } else {
    return horner(x, -0x1p-1, 0x1.5555555555537p-5, -0x1.6c16c16c13922p-10, 0x1.a01a019af980bp-16,
                  -0x1.27e4f709a1aa2p-22, 0x1.1ee9573c8a15ap-29, -0x1.8f6a943c090ep-37);
  }
}

/// The P of tan(x) = x + x^3 P(x^2), for |x| up to 0.7893.
template <Floating T>
TOPOS_FN T tan_series(T x) {
  if constexpr (kSame<T, f32>) {
    return horner(x, 0x1.555562p-2F, 0x1.110d4ap-3F, 0x1.bae82cp-5F, 0x1.5c2d38p-6F, 0x1.65c928p-7F,
                  -0x1.313aa6p-16F, 0x1.225dap-8F);
  } else {
    return horner(x, 0x1.55555555554ep-2, 0x1.11111111195ccp-3, 0x1.ba1ba1b38a7c9p-5,
                  0x1.664f49d24dccep-6, 0x1.226e0dc4ae3dep-7, 0x1.d6d9d864b4d79p-9,
                  0x1.7d5394932d6b3p-10, 0x1.383bc3b66070ap-11, 0x1.cf7211472a512p-13,
                  0x1.2450553a1a4b6p-13, -0x1.fe3550d4b2b2fp-16, 0x1.86add4eea7c6ep-14,
                  -0x1.89264249e5e05p-15, 0x1.660c18929ab1dp-16);
  }
}

/// The P of atan(x) = x + x^3 P(x^2), for |x| up to 1.0.
template <Floating T>
TOPOS_FN T atan_series(T x) {
  if constexpr (kSame<T, f32>) {
    return horner(x, -0x1.55553ep-2F, 0x1.9991fep-3F, -0x1.2421b4p-3F, 0x1.c099fap-4F,
                  -0x1.583488p-4F, 0x1.dac9ccp-5F, -0x1.fed138p-6F, 0x1.65a638p-7F,
                  -0x1.d62fbap-10F);
  } else {
    return horner(x, -0x1.5555555555526p-2, 0x1.999999999554dp-3, -0x1.249249237e35bp-3,
                  0x1.c71c717f9842bp-4, -0x1.745d11ab2e39ep-4, 0x1.3b1366787805p-4,
                  -0x1.110e502fa2368p-4, 0x1.e1bb9bef3fba3p-5, -0x1.ae5e47a2fa243p-5,
                  0x1.82da4f179a865p-5, -0x1.59a2aebc31eap-5, 0x1.2c2bd4200d80dp-5,
                  -0x1.e9f267c32cc65p-6, 0x1.6833cc73543b5p-6, -0x1.c77f88e2dd0c5p-7,
                  0x1.d7a2f11e9e1b5p-8, -0x1.7a237b2ecae51p-9, 0x1.b3dc7aa8260efp-11,
                  -0x1.3f1cc28004a9ep-13, 0x1.bbc5bdbacc947p-17);
  }
}

/// 2 / pi in base 2^64; word 0 is its integer part.
TOPOS_FN u64 two_over_pi_word(int index) {
  static constexpr u64 kWords[] = {
      0x0000000000000000, 0xA2F9836E4E441529, 0xFC2757D1F534DDC0, 0xDB6295993C439041,
      0xFE5163ABDEBBC561, 0xB7246E3A424DD2E0, 0x06492EEA09D1921C, 0xFE1DEB1CB129A73E,
      0xE88235F52EBB4484, 0xE99C7026B45F7E41, 0x3991D639835339F4, 0x9C845F8BBDF9283B,
      0x1FF897FFDE05980F, 0xEF2F118B5A0A6D1F, 0x6D367ECF27CB09B7, 0x4F463F669E5FEA2D,
      0x7527BAC7EBE5F17B, 0x3D0739F78A5292EA, 0x6BFB5FB11F8D5D08, 0x56033046FC7B6BAB};
  return kWords[index];
}

}  // namespace topos::math::detail
