// A convolution and max pooling on arrays that the program owns, and the gradient back through both.

#include <gsyn/ops.hpp>
#include <iostream>
#include <vector>

int main() {
  namespace ops = gsyn::ops;
  try {
    gsyn::Context context;

    std::vector<float> image{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16};
    std::vector<float> box(9, 1);
    const gsyn::TensorView x{image.data(), {{1, 4, 4, 1}}};  // NHWC, float32, on the CPU
    const gsyn::TensorView weights{box.data(), {{1, 3, 3, 1}}};

    const ops::ConvOptions same{.padding = ops::Padding::same()};
    const gsyn::TensorShape shape = ops::conv_shape(x.shape, weights.shape, same);
    std::vector<float> sums(shape.count());
    const gsyn::TensorView y{sums.data(), shape};
    ops::conv(context, x, weights, std::nullopt, y, same);

    const gsyn::TensorShape small = ops::pool_shape(shape);
    std::vector<float> maxima(small.count());
    std::vector<std::int32_t> cells(small.count());
    const gsyn::TensorView pooled{maxima.data(), small};
    const gsyn::TensorView winners{cells.data(), small, gsyn::ElementType::int32};
    ops::pool(context, y, pooled, winners);
    for (const float maximum : maxima) std::cout << maximum << ' ';

    // The gradient of half the sum of squares is the result itself.
    std::vector<float> slopes(box.size());
    ops::pool_gradient(context, pooled, winners, y);
    ops::conv_weight_gradient(context, x, y, {slopes.data(), weights.shape}, same);
    std::cout << "and the centre weight has the gradient " << slopes[4] << '\n';
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
