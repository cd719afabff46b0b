from tdispatch._core.jit.steps import Step

class Fused:
    steps: list[Step]
