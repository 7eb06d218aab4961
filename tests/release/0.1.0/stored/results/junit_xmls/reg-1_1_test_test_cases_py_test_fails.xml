<?xml version="1.0" encoding="utf-8"?>
<testsuites><testsuite name="test/test_cases.py" tests="1" time="0.1667" failures="1" errors="0" skipped="0"><testcase classname="test.test_cases" name="test_fails" file="test/test_cases.py" time="0.1667"><properties><property name="nodeid" value="test/test_cases.py::test_fails"/><property name="device_ops" value="8"/></properties><failure type="failed" message="AssertionError: assert tensor(2., device='npu:0') == 3&#10; +  where tensor(2., device='npu:0') = &lt;built-in method sum of Tensor object at 0x7fdd7bc0a030&gt;()&#10; +    where &lt;built-in method sum of Tensor object at 0x7fdd7bc0a030&gt; = tensor([1., 1.], device='npu:0').sum&#10; +      where tensor([1., 1.], device='npu:0') = &lt;function _VariableFunctionsClass.ones at 0x7fdd7b19cc20&gt;(2, device='npu')&#10; +        where &lt;function _VariableFunctionsClass.ones at 0x7fdd7b19cc20&gt; = torch.ones">Traceback (most recent call last):
  File "/srv/project/test/test_cases.py", line 10, in test_fails
    assert torch.ones(2, device="npu").sum() == 3
AssertionError: assert tensor(2., device='npu:0') == 3
 +  where tensor(2., device='npu:0') = &lt;built-in method sum of Tensor object at 0x7fdd7bc0a030&gt;()
 +    where &lt;built-in method sum of Tensor object at 0x7fdd7bc0a030&gt; = tensor([1., 1.], device='npu:0').sum
 +      where tensor([1., 1.], device='npu:0') = &lt;function _VariableFunctionsClass.ones at 0x7fdd7b19cc20&gt;(2, device='npu')
 +        where &lt;function _VariableFunctionsClass.ones at 0x7fdd7b19cc20&gt; = torch.ones</failure></testcase></testsuite></testsuites>
