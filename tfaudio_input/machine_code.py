"""Compiles loops over numbers, and over vectors of them, to machine code with LLVM.

Python code runs once, on `Value`s that stand for numbers, and what it does to them is recorded. So Python's own loops
and conditions are resolved beforehand, and only those of `Program` remain in the machine code.

Numba would spare us this file, but takes 0.4 s to start in every worker, even with a warm cache. That is longer than
the spectrograms of a small corpus take. Nothing here reorders or fuses arithmetic, so neither a
number's lane nor the number of lanes changes how it rounds.
"""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir

_CPU, _CPU_FEATURES = llvm.get_host_cpu_name(), llvm.get_host_cpu_features()
LANES = 16 if _CPU_FEATURES.get("avx512f") else 8
INT, INT32, FLOAT = ir.IntType(64), ir.IntType(32), ir.FloatType()
INT32S, FLOATS = ir.VectorType(INT32, LANES), ir.VectorType(FLOAT, LANES)
_ELEMENT_TYPES = {"int64": INT, "int32": INT32, "float32": FLOAT}
_NO_BYTES = ctypes.c_char * 0


def _operator(on_ints: str, on_floats: str = "", *condition: str) -> Callable[["Value", Any], "Value"]:
    """An operator of `Value`, from the names of LLVM's instructions."""

    def apply(self: "Value", other: Any) -> "Value":
        left, right = _of_one_type(self.builder, self, other)
        instruction = getattr(self.builder, on_floats if left.type in (FLOAT, FLOATS) else on_ints)
        return Value(self.builder, instruction(*condition, left, right))

    return apply


class Value:
    """A number, or a vector of `LANES` numbers. A number that meets a vector applies to every lane."""

    def __init__(self, builder: ir.IRBuilder, code: ir.Value) -> None:
        self.builder, self.code = builder, code

    __add__ = __radd__ = _operator("add", "fadd")
    __sub__ = _operator("sub", "fsub")
    __mul__ = __rmul__ = _operator("mul", "fmul")
    __truediv__ = _operator("", "fdiv")
    __lt__ = _operator("icmp_signed", "fcmp_ordered", "<")
    __gt__ = _operator("icmp_signed", "fcmp_ordered", ">")
    equals = _operator("icmp_signed", "fcmp_ordered", "==")
    __and__ = _operator("and_")
    __xor__ = _operator("xor")
    __rshift__ = _operator("lshr")  # Shifts zeros in.
    __floordiv__, __mod__ = _operator("udiv"), _operator("urem")  # Of numbers that aren't negative.

    def __neg__(self) -> "Value":
        return self * -1

    def __rsub__(self, other: float) -> "Value":
        return -self + other

    def __bool__(self) -> bool:
        raise TypeError("A Value is known only when the machine code runs. Use `where`.")

    def where(self, if_true: "Value", if_false: "Value | float") -> "Value":
        """Chooses by this condition."""
        return Value(self.builder, self.builder.select(self.code, *_of_one_type(self.builder, if_true, if_false)))

    def at_least(self, low: "Value | float") -> "Value":
        """The maximum. NaN becomes `low`."""
        return (self > low).where(self, low)

    def at_most(self, high: "Value | float") -> "Value":
        """The minimum. NaN becomes `high`."""
        return (self < high).where(self, high)

    def sqrt(self) -> "Value":
        signature = ir.FunctionType(FLOATS, [FLOATS])
        function = self.builder.module.declare_intrinsic(f"llvm.sqrt.v{LANES}f32", fnty=signature)
        return Value(self.builder, self.builder.call(function, [self.code]))

    def to_floats(self) -> "Value":
        return Value(self.builder, self.builder.sitofp(self.code, FLOATS))

    def to_int32(self) -> "Value":
        return Value(self.builder, self.builder.trunc(self.code, INT32))

    def to_int64(self) -> "Value":
        """Of an unsigned number."""
        return Value(self.builder, self.builder.zext(self.code, INT))

    def view(self, kind: ir.Type) -> "Value":
        """The same bits as another type."""
        return Value(self.builder, self.builder.bitcast(self.code, kind))


def _as_type(builder: ir.IRBuilder, value: Value | float, kind: ir.Type) -> ir.Value:
    if not isinstance(value, Value):
        return kind(value)
    if value.code.type == kind:
        return value.code
    first_lane = builder.insert_element(kind(None), value.code, INT32(0))
    return builder.shuffle_vector(first_lane, first_lane, INT32S(None))


def _of_one_type(builder: ir.IRBuilder, left: Value, right: Value | float) -> tuple[ir.Value, ir.Value]:
    is_vector = isinstance(right, Value) and isinstance(right.code.type, ir.VectorType)
    kind = right.code.type if isinstance(right, Value) and is_vector else left.code.type
    return _as_type(builder, left, kind), _as_type(builder, right, kind)


def transposed(vectors: list[Value]) -> list[Value]:
    """`LANES` vectors, with lane j of vector i moved to lane i of vector j."""
    builder, half = vectors[0].builder, LANES // 2
    interleaved = [lane + offset for lane in range(LANES) for offset in (0, LANES)]
    halves = INT32S(interleaved[:LANES]), INT32S(interleaved[LANES:])
    for _ in range(half.bit_length()):
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [Value(builder, builder.shuffle_vector(a.code, b.code, lanes)) for a, b in pairs for lanes in halves]
    return vectors


def shifted(before: Value, vector: Value, count: int) -> Value:
    """`vector` moved up by `count` lanes, behind the last lanes of `before`."""
    lanes = INT32S(list(range(LANES - count, 2 * LANES - count)))
    return Value(vector.builder, vector.builder.shuffle_vector(before.code, vector.code, lanes))


class Array:
    """Numbers or vectors in memory. Nothing checks an index."""

    def __init__(self, builder: ir.IRBuilder, pointer: ir.Value, kind: ir.Type) -> None:
        self._builder, self._kind = builder, kind
        self._pointer = builder.bitcast(pointer, kind.as_pointer())

    def __getitem__(self, index: Value | int) -> Value:
        return Value(self._builder, self._builder.load(self._address(index), align=4))

    def __setitem__(self, index: Value | int, value: Value | float) -> None:
        self._builder.store(_as_type(self._builder, value, self._kind), self._address(index), align=4)

    def starting_at(self, index: Value | int, kind: ir.Type | None = None) -> "Array":
        """The elements from `index` on, perhaps seen as another type."""
        return Array(self._builder, self._address(index), kind or self._kind)

    def copy_floats_to(self, target: "Array", count: int) -> None:
        pointers = [self._builder.bitcast(array._pointer, ir.IntType(8).as_pointer()) for array in (target, self)]
        memcpy = self._builder.module.declare_intrinsic("llvm.memcpy", [pointers[0].type, pointers[1].type, INT])
        self._builder.call(memcpy, [*pointers, INT(4 * count), ir.IntType(1)(0)])

    def _address(self, index: Value | int) -> ir.Value:
        return self._builder.gep(self._pointer, [_as_type(self._builder, index, INT)])


class Program:
    """Records a function of 64-bit integers, which may be addresses. After `compile`, `run` calls it without the GIL.

    `run` returns whether it reached its end, and was not stopped by `require`.

    Example:
        >>> program = Program(num_arguments=1)
        >>> vectors = program.array(program.arguments[0], FLOATS)
        >>> for i in program.range(0, 2):
        ...     vectors[i] = vectors[i] * 3
        >>> program.compile()
        >>> ones = np.ones(2 * LANES, np.float32)
        >>> program.run(address_of(ones))
        True
        >>> float(ones.mean())
        3.0
    """

    def __init__(self, num_arguments: int) -> None:
        function = ir.Function(ir.Module(), ir.FunctionType(INT32, [INT] * num_arguments), "run")
        self._builder = ir.IRBuilder(function.append_basic_block())
        self._tables: list[np.ndarray] = []
        self.arguments = [Value(self._builder, argument) for argument in function.args]

    def array(self, address: Value, kind: ir.Type) -> Array:
        return Array(self._builder, self._builder.inttoptr(address.code, kind.as_pointer()), kind)

    def table(self, values: np.ndarray) -> Array:
        """Constants, as a flat array that lives as long as the program."""
        self._tables.append(values.flatten())
        address = Value(self._builder, INT(self._tables[-1].ctypes.data))
        return self.array(address, _ELEMENT_TYPES[values.dtype.name])

    def range(self, start: Value | int, stop: Value | int, step: int = 1) -> Iterator[Value]:
        """A loop in the machine code. Python runs its body once, and must not leave it early."""
        builder = self._builder
        first, before = _as_type(builder, start, INT), builder.block
        test, body, after = (builder.append_basic_block() for _ in range(3))
        builder.branch(test)
        builder.position_at_end(test)
        index = Value(builder, builder.phi(INT))
        index.code.add_incoming(first, before)
        builder.cbranch((index < stop if step > 0 else index > stop).code, body, after)
        builder.position_at_end(body)
        yield index
        index.code.add_incoming((index + step).code, builder.block)
        builder.branch(test)
        builder.position_at_end(after)

    def when(self, condition: Value) -> AbstractContextManager[Any]:
        """What is recorded within it runs only if the condition holds."""
        return self._builder.if_then(condition.code)

    def require(self, condition: Value) -> None:
        """Ends the run unless the condition holds."""
        with self._builder.if_then(self._builder.not_(condition.code)):
            self._builder.ret(INT32(0))

    def call(self, function: Any, *arguments: Value) -> Value:
        """Calls a C function of a `ctypes` library, which takes integers or addresses and returns 64 bits."""
        kind = ir.FunctionType(INT, [argument.code.type for argument in arguments])
        pointer = self._builder.inttoptr(INT(ctypes.cast(function, ctypes.c_void_p).value), kind.as_pointer())
        return Value(self._builder, self._builder.call(pointer, [argument.code for argument in arguments]))

    def sum(self, start: Value | int, stop: Value | int, term: Callable[[Value], Value]) -> Value:
        """The sum of the vectors `term(i)`, for i from `start` to `stop`."""
        return self.sums(start, stop, lambda index: [term(index)])[0]

    def sums(self, start: Value | int, stop: Value | int, terms: Callable[[Value], list[Value]]) -> list[Value]:
        """Several sums in one loop."""
        builder, before = self._builder, self._builder.block
        totals = []
        for index in self.range(start, stop):
            for term in terms(index):
                with builder.goto_block(index.code.parent):
                    builder.position_after(index.code)
                    total = Value(builder, builder.phi(FLOATS))
                total.code.add_incoming(FLOATS(None), before)
                total.code.add_incoming((total + term).code, builder.block)
                totals.append(total)
        return totals

    def compile(self) -> None:
        self._builder.ret(INT32(1))
        module = llvm.parse_assembly(str(self._builder.module))
        module.verify()
        engine = llvm.create_mcjit_compiler(module, _this_machine())
        engine.finalize_object()
        signature = ctypes.CFUNCTYPE(ctypes.c_bool, *[ctypes.c_int64] * len(self.arguments))
        self.run = signature(engine.get_function_address("run"))
        vars(self.run)["needs"] = engine, self._tables  # A caller may hold `run` alone, and outlive the program.


def address_of(buffer: np.ndarray | memoryview) -> int:
    """Several times as fast as `array.ctypes.data`. It refuses memory that is read-only or not contiguous."""
    return ctypes.addressof(_NO_BYTES.from_buffer(memoryview(buffer)))  # type: ignore[arg-type]


def _this_machine() -> llvm.TargetMachine:
    """A new description of this processor. The program that is compiled for it owns it."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(_CPU, _CPU_FEATURES.flatten(), opt=1, jit=True)
