// The product of block CSR. A line of blocks is a small dense matrix whose terms read runs of the
// dense factor, so it is tiled as a dense product is, and reads either layout of that factor in
// place. Each load from L2 serves all the outputs of a block, and those loads bound it.

#pragma once

#include "kernels/expression.hpp"

namespace topos::kernels {

/// One row or column of blocks, as a matrix of [outputs, terms]. Its terms are in the order of the
/// plain pattern's entries.
template <class Config>
class BlockLine {
  using T = typename Config::T;
  using Index = typename Config::Index;
  static constexpr Index kOutputs = Config::kBlockOutputs;
  static constexpr Index kTerms = Config::kBlockTerms;

 public:
  TOPOS_FN BlockLine(const Memory& memory, const BlockSparseOperands& operands, Index line)
      : inputs_(memory.at<const i32>(operands.inputs)),
        order_(memory.at<const i64>(operands.order)),
        row_offsets_(memory.at<const i64>(operands.row_offsets)),
        values_(memory.at<const T>(operands.values)) {
    const i64* bounds = memory.at<const i64>(operands.offsets) + line;
    first_ = static_cast<Index>(bounds[0]);
    terms_ = (static_cast<Index>(bounds[1]) - first_) * kTerms;
  }

  TOPOS_FN Index terms() const { return terms_; }

  TOPOS_FN Index input(Index term) const {
    return inputs_[first_ + term / kTerms] * kTerms + term % kTerms;
  }

  TOPOS_FN T weight(Index output, Index term) const {
    if constexpr (Config::kByColumns) {
      const Index block = first_ + term / kTerms;
      const i64* bounds = row_offsets_ + inputs_[block];
      const auto first = static_cast<Index>(bounds[0]);
      const Index strip = first * (kTerms - 1) + static_cast<Index>(order_[block]) +
                          term % kTerms * (static_cast<Index>(bounds[1]) - first);
      return values_[strip * kOutputs + output];
    } else {
      return values_[first_ * kTerms * kOutputs + output * terms_ + term];
    }
  }

 private:
  const i32* inputs_;
  const i64* order_;
  const i64* row_offsets_;
  const T* values_;
  Index first_;
  Index terms_;
};

/// What one team of threads holds of `kStage` terms. Rows are padded by one thread's share, which
/// keeps them aligned and distributes the stores of a column over the banks.
template <class Config>
struct BlockStage {
  using T = typename Config::T;
  using Index = typename Config::Index;
  static constexpr int kStage = Config::kStage;
  static constexpr int kOutputs = Config::kAcross * Config::kOwnOutputs;
  static constexpr int kRecords = Config::kLanes * Config::kOwnRecords;
  static constexpr int kTeam = Config::kAcross * Config::kLanes;

  /// Neighbouring threads read neighbours in memory, whichever way a factor lies. What lies outside
  /// the line or the records becomes zero, and reaches no result.
  TOPOS_FN void load(const BlockLine<Config>& line, const T* dense, Index done, Index first_output,
                     Index first_record, u32 member) {
    TOPOS_UNROLL_BY(4)
    for (u32 item = member; item < kStage * kOutputs; item += kTeam) {
      const u32 term = Config::kByColumns ? item / kOutputs : item % kStage;
      const u32 output = Config::kByColumns ? item % kOutputs : item / kStage;
      const bool exists =
          done + term < line.terms() && first_output + output < Config::kBlockOutputs;
      weights[term][output] = exists ? line.weight(first_output + output, done + term) : T{};
    }
    constexpr int kPack = Config::kPack;
    constexpr int kPacks = kRecords / kPack;
    TOPOS_UNROLL_BY(4)
    for (u32 item = member; item < kStage * kPacks; item += kTeam) {
      const u32 term = Config::kRight ? item % kStage : item / kPacks;
      const u32 place = (Config::kRight ? item / kStage : item % kPacks) * kPack;
      const Index record = first_record + place;
      Pack<T, kPack> pack = {};
      if (done + term < line.terms() && record < Config::kRecords) {
        const Index input = line.input(done + term);
        pack = read_pack<kPack>(dense + (Config::kRight ? record * Config::kInputs + input
                                                        : input * Config::kRecords + record));
      }
      write_pack(&inputs[term][place], pack);
    }
  }

  alignas(kPackBytes) T weights[kStage][kOutputs + Config::kOwnOutputs];
  alignas(kPackBytes) T inputs[kStage][kRecords + Config::kOwnRecords];
};

/// Stores one thread's sums, in packs along whichever axis of the result is innermost.
template <class Config, class Index, class Sums>
TOPOS_FN void write_block_sums(const Result<Config>& result, const Sums& sums, Index line,
                               Index output, Index record) {
  constexpr int kRun = Config::kRun;
  constexpr int kOutputStep = Config::kRight ? kRun : 1;
  constexpr int kRecordStep = Config::kRight ? 1 : kRun;
  TOPOS_UNROLL
  for (int i = 0; i < Config::kOwnOutputs; i += kOutputStep) {
    TOPOS_UNROLL
    for (int j = 0; j < Config::kOwnRecords; j += kRecordStep) {
      if (output + i < Config::kBlockOutputs && record + j < Config::kRecords) {
        Pack<typename Config::T, kRun> run;
        TOPOS_UNROLL
        for (int k = 0; k < kRun; ++k) {
          run[k] = Config::kRight ? sums[i + k][j] : sums[i][j + k];
        }
        const Index place = line * Config::kBlockOutputs + output + i;
        result.write(Config::kRight ? (record + j) * Config::kOutputs + place
                                    : place * Config::kRecords + record + j,
                     run);
      }
    }
  }
}

/// A team of `kAcross` x `kLanes` threads takes some outputs of one line and some records, and each
/// thread `kOwnOutputs` x `kOwnRecords` of those. Where teams are small, a block has several. A
/// thread takes its terms in turn and ends a chunk where the reference does, so the bits are the
/// same.
template <class Config>
TOPOS_FN void block_sparse(const Memory& memory, const BlockSparseOperands& operands) {
  using T = typename Config::T;
  using Index = typename Config::Index;
  using Stage = BlockStage<Config>;
  constexpr int kOwnOutputs = Config::kOwnOutputs;
  constexpr int kOwnRecords = Config::kOwnRecords;
  using Sums = Pack<Pack<T, kOwnRecords>, kOwnOutputs>;
  constexpr int kTeams = Config::kThreads / Stage::kTeam;
  constexpr Index kTilesInLine = parts<Index>(Config::kBlockOutputs, Stage::kOutputs);
  constexpr Index kOutputTiles = Config::kOutputs / Config::kBlockOutputs * kTilesInLine;
  constexpr Index kTiles = kOutputTiles * parts<Index>(Config::kRecords, Stage::kRecords);
  static_assert(Config::kChunk % Stage::kStage == 0);

  const u32 team = thread_in_block() / Stage::kTeam;
  const u32 member = thread_in_block() % Stage::kTeam;
  const u32 own_output =
      (Config::kRight ? member % Config::kAcross : member / Config::kLanes) * kOwnOutputs;
  const u32 own_record =
      (Config::kRight ? member / Config::kAcross : member % Config::kLanes) * kOwnRecords;
  Stage& stage = simt::static_shared<Pack<Stage, kTeams>>()[team];
  const T* dense = memory.at<const T>(operands.dense);
  const Result<Config> result(memory, operands.result);

  for (Index first = block_in_grid() * kTeams; first < kTiles; first += grid_blocks() * kTeams) {
    // A team past the end repeats the last tile's work, and stores nothing.
    const Index tile = lesser<Index>(first + team, kTiles - 1);
    const Index number = tile % kOutputTiles / kTilesInLine;
    const Index first_output = tile % kTilesInLine * Stage::kOutputs;
    const Index first_record = tile / kOutputTiles * Stage::kRecords;
    const BlockLine<Config> line(memory, operands, number);
    Sums total = repeated<kOwnOutputs>(repeated<kOwnRecords>(kNeutral<T>));
    Sums chunk = {};
    const auto add_term = [&](int term) {
      const auto weights = read_pack<kOwnOutputs>(&stage.weights[term][own_output]);
      const auto inputs = read_pack<kOwnRecords>(&stage.inputs[term][own_record]);
      TOPOS_UNROLL
      for (int i = 0; i < kOwnOutputs; ++i) {
        accumulate(chunk[i], weights[i], inputs);
      }
    };
    const auto end_chunk = [&] {
      TOPOS_UNROLL
      for (int i = 0; i < kOwnOutputs; ++i) {
        total[i] = add_packs(total[i], chunk[i]);
        chunk[i] = {};
      }
    };

    for (Index done = 0; simt::barrier_or(done < line.terms()); done += Stage::kStage) {
      stage.load(line, dense, done, first_output, first_record, member);
      simt::barrier();
      if (done > 0 && done % Config::kChunk == 0 && done < line.terms()) {
        end_chunk();
      }
      if (done + Stage::kStage <= line.terms()) {
        TOPOS_UNROLL
        for (int term = 0; term < Stage::kStage; ++term) {
          add_term(term);
        }
      } else {
        for (int term = 0; done + term < line.terms(); ++term) {
          add_term(term);
        }
      }
    }
    end_chunk();
    if (first + team < kTiles) {
      write_block_sums(result, total, number, first_output + own_output, first_record + own_record);
    }
  }
}

}  // namespace topos::kernels
