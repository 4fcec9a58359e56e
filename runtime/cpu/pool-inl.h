// Reductions and softmaxes across sequences.
namespace DIECAST_NAMESPACE::HWY_NAMESPACE {

template <int Width>
DIECAST_KERNEL void reduce_sum(const Task&, Rows<Width> out, auto x, float divisor = 1) {
  for (int r = 0; r < out.count; ++r) {
    for_vectors<Width>([&](int i, auto n) {
      const Vec total = compute_sum(x.count, [&](int sequence) { return load(x[sequence][r] + i, n); });
      store(hn::Div(total, splat(divisor)), out[r] + i, n);
    });
  }
}

template <int Width>
void reduce_mean(const Task& task, Rows<Width> out, auto x) {
  reduce_sum(task, out, x, static_cast<float>(x.count));
}

// Accumulates sequence `index` into a softmax-weighted average, so that only one sequence is stored at a
// time. `state` holds each token's running maximum score, and its sum of exponentials.
template <int Width>
DIECAST_KERNEL void online_softmax_pool(const Task&, Rows<Width> out, auto x, auto scores, Rows<2> state,
                                        int index) {
  for (const Range group : Chunks({0, out.count}, kLanes)) {
    prefetch(out({group.end(), std::min(kLanes, out.count - group.end())}));
    Lanes score(zeros()), max_value(splat(kLowest)), sum(zeros());
    for (int r = 0; r < group.count; ++r) {
      score.values[r] = *scores[group.first + r];
      if (index > 0) {
        max_value.values[r] = state[group.first + r][0];
        sum.values[r] = state[group.first + r][1];
      }
    }
    const Vec new_max = hn::Max(load(max_value.values), load(score.values));
    const Vec earlier = hn::Mul(load(sum.values), exp_of_negative(hn::Sub(load(max_value.values), new_max)));
    const Vec weight = exp_of_negative(hn::Sub(load(score.values), new_max));
    const Vec new_sum = hn::Add(earlier, weight);
    const Lanes old_weight(hn::Div(earlier, new_sum)), new_weight(hn::Div(weight, new_sum));
    max_value = Lanes(new_max);
    sum = Lanes(new_sum);

    for (int r = 0; r < group.count; ++r) {
      const int row = group.first + r;
      state[row][0] = max_value.values[r];
      state[row][1] = sum.values[r];
      for_vectors<Width>([&](int i, auto n) {
        const Vec scaled = index > 0 ? hn::Mul(load(out[row] + i, n), old_weight[r]) : zeros();
        store(hn::MulAdd(load(x[row] + i, n), new_weight[r], scaled), out[row] + i, n);
      });
    }
  }
}

// The same for sequences that are all in memory.
template <int Width>
void softmax_pool(const Task& task, Rows<Width> out, auto x, auto scores) {
  for (const Range group : Chunks({0, out.count}, kLanes)) {
    float state[2 * kLanes];
    for (int sequence = 0; sequence < x.count; ++sequence) {
      online_softmax_pool(task, out(group), x[sequence](group), scores[sequence](group),
                          {state, group.count, 2}, sequence);
    }
  }
}

// out = x · (softmax over sequences of probe·key), for each token and head.
template <int Heads, int Width>
DIECAST_KERNEL void weigh_sequences(const Task& task, Sequences<Width> out, auto x, auto probe, auto keys,
                                    float scale) {
  constexpr int kHead = Width / Heads;
  float* const weights = task.temporary<float>();  // a vector of tokens for each sequence
  for (const Range group : Chunks({0, out.first.count}, kLanes)) {
    for (int offset = 0; offset < Width; offset += kHead) {
      Vec max_value = splat(kLowest), sum = zeros();
      for (int sequence = 0; sequence < out.count; ++sequence) {
        PerRow dots(group.count);
        for (int r = 0; r < group.count; ++r) {
          dots[r] = dot<kHead>(probe[group.first + r] + offset, keys[sequence][group.first + r] + offset);
        }
        const Vec score = hn::Mul(dots.reduce(Sum()), splat(scale));
        store(score, weights + sequence * kLanes);
        max_value = hn::Max(max_value, score);
      }
      for (int sequence = 0; sequence < out.count; ++sequence) {
        const Vec weight = exp_of_negative(hn::Sub(load(weights + sequence * kLanes), max_value));
        store(weight, weights + sequence * kLanes);
        sum = hn::Add(sum, weight);
      }
      for (int sequence = 0; sequence < out.count; ++sequence) {
        const Lanes probabilities(hn::Div(load(weights + sequence * kLanes), sum));
        for (int r = 0; r < group.count; ++r) {
          const int row = group.first + r;
          for_vectors<kHead>([&](int i, auto n) {
            store(hn::Mul(load(x[sequence][row] + offset + i, n), probabilities[r]),
                  out[sequence][row] + offset + i, n);
          });
        }
      }
    }
  }
}

}  // namespace DIECAST_NAMESPACE::HWY_NAMESPACE
