from foothill.compiler.torchair import CompilerConfig

__all__ = ["CompilerConfig"]
