"""The rows of the inference ops. fused_cases.py says what a row is for."""

import attention_cases
import collective_cases
import expert_cases
import quantization_cases
import rope_cases
import sparse_cases

CASES = {
    **attention_cases.CASES,
    **collective_cases.CASES,
    **expert_cases.CASES,
    **quantization_cases.CASES,
    **rope_cases.CASES,
    **sparse_cases.CASES,
}
