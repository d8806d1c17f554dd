"""What all parts of the schema are made of."""

from pydantic import BaseModel, BeforeValidator, ConfigDict

ONE_OR_MANY = BeforeValidator(lambda value: value if isinstance(value, list) else [value])


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, str_min_length=1)
