"""Importing the vendor's module hooks npu into Inductor. Foothill does that as Inductor loads."""
