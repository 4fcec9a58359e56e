"""A test case for diecast.torch.replace, in which an unexpected fallback to PyTorch is an error."""

import contextlib
import warnings

import torch
from support import CliTestCase

from diecast.torch import FallbackWarning, get_report


def get_statuses(module):
    return {entry.name: entry.status for entry in get_report(module)}


class ReplaceTest(CliTestCase):
    def setUp(self):
        super().setUp()
        self.enterContext(warnings.catch_warnings())
        warnings.simplefilter("error", FallbackWarning)

    def assert_same(self, actual, expected):
        self.assertIs(type(actual), type(expected))
        torch.testing.assert_close(actual, expected, atol=2e-5, rtol=1e-5)

    @contextlib.contextmanager
    def assert_one_fallback(self, reason):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", FallbackWarning)
            yield
        messages = [str(each.message) for each in caught if each.category is FallbackWarning]
        self.assertEqual(len(messages), 1, messages)
        self.assertRegex(messages[0], reason)
