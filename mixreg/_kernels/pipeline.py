"""A shorter way through numba's compiler, for code that only does arithmetic on arrays.

Numba optimises each function three times and makes machine code of it, then does so again within
every caller. Here a helper stays as unoptimised LLVM code, and each kernel is optimised once.
"""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import llvmlite.binding as llvm
from numba import types
from numba.core import codegen, compiler, registry, typed_passes, untyped_passes
from numba.core.compiler_machinery import PassManager
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

# Kernels allocate nothing, so reference counting is off: they compile and run faster.
# No fastmath: its flags let a NaN win a comparison.
OPTIONS: Any = {"error_model": "numpy", "_nrt": False}

_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    untyped_passes.GenericRewrites,
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
    typed_passes.IRLegalization,
    typed_passes.AnnotateTypes,
    typed_passes.NativeLowering,
    typed_passes.NoPythonBackend,
)


class _KernelLibrary(codegen.JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout  # noqa: SLF001

    def _optimize_final_module(self) -> None:
        tuning = llvm.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_vectorization = tuning.slp_vectorization = False  # `lanes` has done that
        tuning.loop_unrolling = False
        builder = llvm.create_pass_builder(self._codegen._tm, tuning)  # noqa: SLF001
        builder.getModulePassManager().run(self._final_module, builder)


class _HelperLibrary(_KernelLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@cache
def _say_why_the_wait() -> None:
    print(
        "mixreg: compiling its kernels for this machine, which takes some seconds. Later runs "
        "read them from a cache.",
        file=sys.stderr,
        flush=True,
    )


class Pipeline(compiler.CompilerBase):
    """Numba's passes, without those for closures, array expressions and exceptions."""

    def define_pipelines(self) -> list[Any]:
        _say_why_the_wait()
        state, passes = self.state, PassManager("mixreg")
        if state.library is None:
            state.library = _KernelLibrary(state.targetctx.codegen(), state.func_id.func_qualname)
            state.library.enable_object_caching()
        for one in _PASSES:
            passes.add_pass(one, one.name())
        passes.finalize()
        return [passes]


def make_callable(function: Callable[..., Any], *, inline: bool) -> None:
    """Let kernels call this function. It is compiled once for each set of argument types."""
    target = registry.cpu_target

    @cache
    def compiled(arguments: tuple[Any, ...]) -> Any:
        flags: Any = compiler.Flags()
        target.options.parse_as_flags(flags, OPTIONS | {"nopython": True, "forceinline": inline})
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        contexts = target.typing_context, target.target_context
        library = _HelperLibrary(contexts[1].codegen(), function.__qualname__)
        return compiler.compile_extra(
            *contexts, function, arguments, None, flags, {}, library, Pipeline
        )

    class Typing(AbstractTemplate):
        key = function

        def generic(self, arguments: Any, keywords: Any) -> Any:
            return compiled(tuple(map(types.unliteral, arguments))).signature

    infer_global(function, types.Function(Typing))

    @lower_builtin(function, types.VarArg(types.Any))
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = compiled(signature.args)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, signature, values)
