"""What `booster new-plugin` copies, with the plugin's name in place of `my_plugin`.

They are modules so that they are linted and type-checked. Booster never imports them.
"""
