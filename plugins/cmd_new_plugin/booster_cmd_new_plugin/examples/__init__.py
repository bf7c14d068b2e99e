"""The files that `booster new-plugin` copies. Booster never imports them.

The code is in modules, so that it is linted and type-checked, with `my_plugin` for the new name.
"""
