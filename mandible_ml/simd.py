"""One vector operation for Numba, whose own vectoriser passes over loops as short as a row of channels."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

INDEX = ir.IntType(32)


@intrinsic(prefer_literal=True)
def add_product(
    typing: Any, total: Any, total_at: Any, row: Any, row_at: Any, matrix: Any, matrix_at: Any, height: Any, width: Any
) -> Any:
    """`total += row @ matrix`, for the parts of three contiguous float32 arrays that start at these flat indices.

    `height` and `width` are the matrix's, and are known when the caller is compiled. No bounds are checked.
    """
    vector = ir.VectorType(ir.FloatType(), width.literal_value)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def address(argument: int, step: int, kind: Any) -> Any:
            array = context.make_array(signature.args[argument])(context, builder, values[argument])
            start = builder.gep(builder.gep(array.data, [values[argument + 1]]), [INDEX(step)])
            return builder.bitcast(start, kind.as_pointer())

        result = builder.load(address(0, 0, vector), align=4)
        for line in range(height.literal_value):
            factor = builder.insert_element(vector(None), builder.load(address(2, line, vector.element)), INDEX(0))
            factors = builder.shuffle_vector(factor, factor, ir.VectorType(INDEX, vector.count)(None))
            terms = builder.load(address(4, line * vector.count, vector), align=4)
            result = builder.fadd(result, builder.fmul(factors, terms, flags=["contract"]), flags=["contract"])
        builder.store(result, address(0, 0, vector), align=4)

    return types.void(total, types.intp, row, types.intp, matrix, types.intp, height, width), emit
